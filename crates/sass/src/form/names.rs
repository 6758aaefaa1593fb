//! nvdisasm's names for special registers and thread state.

use super::Style;

/// Runs of names, each after the number of its first. A dash is a register with no name.
const SPECIAL: [(u32, &str); 5] = [
    (0, "LANEID CLOCK VIRTCFG VIRTID"),
    (
        32,
        "TID TID.X TID.Y TID.Z - CTAID.X CTAID.Y CTAID.Z NTID CirQueueIncrMinusOne NLATC - SM_SPA_VERSION \
         MULTIPASSSHADERINFO LWINHI SWINHI SWINLO SWINSZ SMEMSZ SMEMBANKS LWINLO LWINSZ LMEMLOSZ LMEMHIOFF EQMASK \
         LTMASK LEMASK GTMASK GEMASK REGALLOC BARRIERALLOC - GLOBALERRORSTATUS - WARPERRORSTATUS VIRTUALSMID \
         VIRTUALENGINEID",
    ),
    (80, "CLOCKLO CLOCKHI GLOBALTIMERLO GLOBALTIMERHI"),
    (100, "PM0 PM_HI0 PM1 PM_HI1 PM2 PM_HI2 PM3 PM_HI3 PM4 PM_HI4 PM5 PM_HI5 PM6 PM_HI6 PM7 PM_HI7"),
    (134, "WARPGROUP_INFO WARPGROUPID CgaCtaId GpcLocalCgaId - CTARegPoolSz"),
];

/// The name of a special register that compute code can use.
pub(crate) fn special(number: u32, style: Style) -> Option<String> {
    match number {
        _ if style != Style::OlderSpecial => {}
        4..12 => return Some(format!("SR_PM{}", number - 4)),
        72..80 => return Some(format!("SR_PM_HI{}", number - 72)),
        67 | 68 | 84.. => return None,
        _ => {}
    }
    if number == 255 {
        return Some("SRZ".into());
    }
    let (first, names) = SPECIAL.iter().rfind(|&&(first, _)| first <= number)?;
    let name = names.split(' ').nth((number - first) as usize).filter(|&name| name != "-")?;
    Some(format!("SR_{name}"))
}

/// What `BMOV` numbers from 16.
pub(super) const THREAD_STATE: [&str; 16] = [
    "THREAD_STATE_ENUM.0",
    "THREAD_STATE_ENUM.1",
    "THREAD_STATE_ENUM.2",
    "THREAD_STATE_ENUM.3",
    "THREAD_STATE_ENUM.4",
    "TRAP_RETURN_PC.LO",
    "TRAP_RETURN_PC.HI",
    "TRAP_RETURN_MASK",
    "MEXITED",
    "MKILL",
    "MACTIVE",
    "MATEXIT",
    "OPT_STACK",
    "API_CALL_DEPTH",
    "ATEXIT_PC.LO",
    "ATEXIT_PC.HI",
];
