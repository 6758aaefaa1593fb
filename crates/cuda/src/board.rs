//! What tells the GPUs of a run apart, and which of them `CUDA_VISIBLE_DEVICES` leaves to a process.

use profile::Profile;

/// One of the machine's GPUs, by its place among all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Board(pub u8);

impl Board {
    /// It differs between profiles too, because programs key their caches by it.
    pub fn uuid(self, profile: &Profile) -> [u8; 16] {
        let mut uuid = *b"\0warpsmith\0\0\0\0\0\0";
        uuid[0] = 0xa0 + self.0;
        profile.name.bytes().enumerate().for_each(|(index, byte)| uuid[10 + index % 6] ^= byte);
        uuid
    }

    /// As in `GPU-8932f937-d72c-4106-c12f-20bd9faed9f6`.
    pub fn uuid_text(self, profile: &Profile) -> String {
        let digits = format!("{:032x}", u128::from_be_bytes(self.uuid(profile)));
        format!("GPU-{}", [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-"))
    }

    /// Its PCI bus. The domain, the device and the function are 0.
    pub fn bus(self) -> u32 {
        u32::from(self.0) + 1
    }

    /// As NVML writes it.
    pub fn long_bus_id(self) -> String {
        format!("00000000:{:02X}:00.0", self.bus())
    }

    /// The bus that an id names, or 0 if that is no board's. The domain or the function may be left out.
    pub(crate) fn bus_of(id: &str) -> Option<u32> {
        let numbers: Vec<u32> =
            id.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok()).collect::<Option<_>>()?;
        match numbers[..] {
            [0, bus, 0, 0] | [0, bus, 0] | [bus, 0, 0] => Some(bus),
            [_, _, _] | [_, _, _, _] => Some(0),
            _ => None,
        }
    }

    pub fn has_bus_id(self, id: &str) -> bool {
        Board::bus_of(id) == Some(self.bus())
    }

    /// The boards that a list of indices or starts of UUIDs names, up to its first entry that names none.
    pub(crate) fn visible(count: u8, profile: &Profile, list: Option<&str>) -> Vec<Board> {
        let all = || (0..count).map(Board);
        let Some(list) = list else { return all().collect() };
        let named = |entry: &str| {
            let by_uuid = |board: &Board| entry.starts_with("GPU-") && board.uuid_text(profile).starts_with(entry);
            let matches: Vec<Board> = all().filter(|board| entry.parse() == Ok(board.0) || by_uuid(board)).collect();
            (matches.len() == 1).then(|| matches[0])
        };
        let boards: Vec<Board> = list.split(',').map(str::trim).map_while(named).collect();
        let repeats = (0..boards.len()).any(|index| boards[..index].contains(&boards[index]));
        if repeats { Vec::new() } else { boards }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_visible_devices_reorders_and_ends_at_a_wrong_entry() {
        let profile = Profile::default();
        let visible = |list| Board::visible(3, &profile, list).into_iter().map(|board| board.0).collect::<Vec<_>>();
        assert_eq!(visible(None), [0, 1, 2]);
        assert_eq!(visible(Some("2, 0,-1,1")), [2, 0]);
        assert_eq!(visible(Some("GPU-a177,0")), [1, 0]);
        assert!(["", "3", "GPU-a", "0,0"].into_iter().all(|list| visible(Some(list)).is_empty()));
    }
}
