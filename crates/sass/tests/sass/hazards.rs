//! The verifier, on small programs. `WHAT; stall` may go on with `wN`, `rN` for counters and `bN` for a wait.

use warpsmith_sass::*;

fn assemble(target: &Target, program: &str) -> Vec<Instruction> {
    let line = |(index, line): (usize, &str)| {
        let (text, control) = line.split_once(';').unwrap();
        let mut instruction = target.parse(text, target.encoding().offset_of(index as u32)).unwrap();
        for word in control.split_whitespace() {
            let number = word.trim_start_matches(['w', 'r', 'b']).parse().unwrap();
            match word.as_bytes()[0] {
                b'w' => instruction.control.write_counter = Some(number),
                b'r' => instruction.control.read_counter = Some(number),
                b'b' => instruction.control.wait_mask |= 1 << number,
                _ => instruction.control.stall = number,
            }
        }
        instruction
    };
    program.split('/').enumerate().map(line).collect()
}

/// Each hazard as the indices of its two instructions. An indirect branch may go to 0x30.
fn hazards(arch: Arch, program: &str) -> Vec<(u32, u32)> {
    let target = Target::of(arch);
    let found = target.verify(&assemble(target, program), &|_| vec![0x30]);
    let index = |offset| target.encoding().index_of(offset);
    found.iter().map(|hazard| (index(hazard.earlier), index(hazard.offset))).collect()
}

/// The program is safe with `safe` in place of `?`, and has just that hazard with `unsafe_`.
#[track_caller]
fn check(arch: Arch, program: &str, [safe, unsafe_]: [&str; 2], hazard: (u32, u32)) {
    assert_eq!(hazards(arch, &program.replace('?', safe)), [], "{program}");
    assert_eq!(hazards(arch, &program.replace('?', unsafe_)), [hazard], "{program}");
}

/// Each safe distance is the least that ptxas's code shows for the pair.
#[test]
fn fixed_latencies() {
    let hopper = [
        ("FADD R0, R1, R2; ? / FMUL R3, R0, R0; 1", ["4", "3"]),
        ("FADD R0, R1, R2; ? / MOV R3, R0; 1", ["5", "4"]),
        ("DADD R0, R2, R4; ? / MOV R3, R1; 1", ["10", "9"]),
        ("ISETP.LT.AND P0, PT, R1, R2, PT; ? / @P0 EXIT; 5", ["13", "12"]),
        ("ISETP.LT.AND P0, PT, R1, R2, PT; ? / SEL R0, R1, R2, P0; 1", ["4", "3"]),
        ("UIADD3 UR4, UR5, 0x1, URZ; ? / LDS R0, [UR4]; 1 w0", ["9", "8"]),
        ("R2UR UR4, R0; ? / MOV R1, UR4; 1", ["13", "12"]),
        ("UIADD3 UR4, UR5, 0x1, URZ; ? / UMOV UR5, 0x0; 1", ["3", "2"]),
        ("@P0 DADD R0, R2, R4; ? / MOV R0, RZ; 1", ["6", "5"]),
        ("R2P PR, R0, 0x6; ? / @P2 EXIT; 5", ["13", "12"]),
    ];
    hopper.into_iter().for_each(|(program, stalls)| check(Arch::SM90, program, stalls, (0, 1)));
    check(Arch::SM75, "MOV R0, RZ; ? / LDS R1, [R0]; 1 w0", ["8", "7"], (0, 1));
}

#[test]
fn hazards_before_volta() {
    let maxwell = [
        ("FADD R0, R1, R2; ? / FMUL R3, R0, R0; 1", ["6", "5"], (0, 1)),
        ("IADD R0.CC, R1, R2; ? / IADD.X R3, R4, R5; 1", ["6", "5"], (0, 1)),
        ("ISETP.LT.AND P0, PT, R1, R2, PT; ? / SEL R0, R1, R2, P0; 1", ["13", "12"], (0, 1)),
        // The load's result comes back by way of the stack.
        ("SSY 0x20; 1 / LDS R0, [R2]; 2 w0 / SYNC; 5 / MOV R1, R0; 1 ?", ["b0", ""], (1, 3)),
    ];
    maxwell.into_iter().for_each(|(program, choices, hazard)| check(Arch::SM52, program, choices, hazard));
    check(Arch::SM35, "LDG.E.CT R0, [R2]; 1 / ?; 1 / MOV R1, R0; 1", ["TEXDEPBAR 0x0", "TEXDEPBAR 0x1"], (0, 2));
}

#[test]
fn counters() {
    let cases = [
        ("LDS.64 R0, [R2]; 2 w0 / MOV R3, R1; 1 ?", ["b0", "b1"], (0, 1)),
        ("LDS R0, [R2]; 2 w0 / MOV R0, RZ; 1 ?", ["b0", ""], (0, 1)),
        ("STS [R2], R0; 2 r0 / MOV R0, RZ; 1 ?", ["b0", ""], (0, 1)),
        ("LDS R0, [R2]; ? w0 / MOV R3, R0; 1 b0", ["2", "1"], (0, 1)),
        ("LDS R0, [R2]; 1 / ? R1, [R4]; 2 w0 / MOV R3, R0; 1 b0", ["LDS", "LDL"], (0, 2)),
        ("LDS R0, [R2]; 1 / STS [R4], R5; 2 ? / MOV R3, R0; 1 b0", ["w0", "r0"], (0, 2)),
        ("LDS R0, [R2]; 1 w0 / LDS R1, [R2]; 2 w0 / DEPBAR.LE SB0, ?; 4 / MOV R3, R0; 1", ["0x1", "0x2"], (0, 3)),
        ("LDS R0, [R2]; 2 w0 / CALL.ABS.NOINC 0x0; 5 ?", ["b0", ""], (0, 1)),
        ("@P0 LDS R0, [R2]; 2 w0 / @? MOV R0, RZ; 1", ["!P0", "P0"], (0, 1)),
        ("@P0 LDS R0, [R2]; 2 w0 / R2P PR, R4, ?; 13 / @!P0 MOV R0, RZ; 1", ["0x2", "0x1"], (0, 2)),
    ];
    cases.into_iter().for_each(|(program, choices, hazard)| check(Arch::SM90, program, choices, hazard));
    check(Arch::SM80, "DADD R0, R2, R4; 10 w0 / MOV R3, R1; 1 ?", ["b0", ""], (0, 1));
    let product = "HGMMA.64x8x16.F32 R24, gdesc[UR4], R24, gsb0; 4 / WARPGROUP.DEPBAR.LE gsb0, ?; 2 / MOV R0, R27; 1";
    check(Arch::SM90A, product, ["0x0", "0x1"], (0, 2));
}

#[test]
fn operands() {
    check(Arch::SM90, "LDS.128 ?, [R0]; 1 w0", ["R4", "R6"], (0, 0));
    check(Arch::SM90, "DADD R0, ?, R4; 1", ["R2", "R3"], (0, 0));
    check(Arch::SM90, "FADD ?, R1.reuse, R2; 4 / FADD R3, R1, R4; 1", ["R0", "R1"], (0, 1));
}

#[test]
fn control_flow() {
    let cases = [
        ("MOV R3, R0; 2 ? / LDS R0, [R2]; 2 w0 / @P0 BRA 0x0; 5", ["b0", ""], (1, 0)),
        ("@P1 MOV R3, R0; 1 / R2P PR, R0, 0x2; ? / @P0 BRA 0x0; 5", ["8", "7"], (1, 0)),
        ("LDS R0, [R2]; 2 w0 / @P0 BRA 0x30; 5 ? / NOP; 1 b0 / MOV R3, R0; 1", ["b0", ""], (0, 3)),
        ("LDS R0, [R2]; 2 w0 / BRX R4 -0x20; 5 / EXIT; 5 / MOV R3, R0; 1 ?", ["b0", ""], (0, 3)),
        ("LDS R0, [R2]; 2 w0 / CALL.REL.NOINC 0x30; 5 / EXIT; 5 / MOV R3, R0; 1 ?", ["b0", ""], (0, 3)),
        (
            "CALL.REL.NOINC 0x30; 5 / MOV R3, R0; 1 ? / EXIT; 5 / LDS R0, [R2]; 2 w0 / RET.REL.NODEC R4 0x0; 5",
            ["b0", ""],
            (3, 1),
        ),
        (
            "@P0 BRA 0x30; 5 / LDS R0, [R2]; 2 w0 / BRA 0x40; 5 / LDL R0, [R2]; 2 w1 / MOV R3, R0; 1 b0 ?",
            ["b1", ""],
            (3, 4),
        ),
    ];
    cases.into_iter().for_each(|(program, choices, hazard)| check(Arch::SM90, program, choices, hazard));
}

/// The verifier forgets an access once it has settled, and a compiler relies on the same bounds.
#[test]
fn no_distance_exceeds_its_bound() {
    for target in [Arch::SM70, Arch::SM75, Arch::SM89, Arch::SM90A].map(Target::of) {
        let words = target.sample_words(2, 1);
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        for instruction in words.concat().into_iter().map(|word| target.decode(word, 0).unwrap()) {
            let add = |all: &mut Vec<_>, access| {
                let entry = (target.timing(&instruction), Access { number: 0, ..access });
                all.extend(Some(entry).filter(|entry| access.word < 2 && !all.contains(entry)));
            };
            instruction.for_each_read(|read| add(&mut reads, read));
            instruction.for_each_write(|written| add(&mut writes, written));
        }
        for &(writer, written) in &writes {
            assert!(writer.settled(written) <= MAX_DISTANCE);
            for &(reader, read) in reads.iter().filter(|(_, read)| read.file == written.file) {
                assert!(
                    writer.read_after_write(written, reader, read) <= writer.settled(written),
                    "{writer:?} {reader:?}"
                );
                assert!(reader.write_after_read(read, writer) <= reader.read_settled(read), "{reader:?} {writer:?}");
            }
            for &(second, rewritten) in writes.iter().filter(|(_, other)| other.file == written.file) {
                let distance = writer.write_after_write(written, second, rewritten);
                assert!(
                    (1..=writer.settled(written)).contains(&distance),
                    "{distance} {writer:?} {second:?} {written:?}"
                );
            }
        }
    }
}
