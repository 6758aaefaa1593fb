// Runs one machine instruction, which takes the place of the move to R30. R8 to R23, the predicates, UR8 to UR15 and
// the uniform predicates are loaded before it and stored after it, as the test kit's `frame` module lays them out.
.format 1
.module sm_90
.ptx_target 90

.kernel frame global
    .registers 40
    .parameter 0x0 8
    .parameter 0x8 8
    .parameter 0x10 8
    .parameter 0x18 8
    .parameter 0x20 8
    .parameter 0x28 8
    .code
    [B0-----:R-:W0:Y:S15] LDC R1, c[0x0][0x28] ;
    [B0-----:R-:W0:Y:S15] S2R R0, SR_TID.X ;
    [B0-----:R-:W0:Y:S15] S2R R6, SR_CTAID.X ;
    [B0-----:R-:W0:Y:S15] LDC.64 R2, c[0x0][0x210] ;
    [B0-----:R-:W0:Y:S15] LDC.64 R4, c[0x0][0x218] ;
    [B0-----:R-:W-:Y:S15] ULDC.64 UR4, c[0x0][0x208] ;
    [B0-----:R-:W-:Y:S15] IMAD R0, R6, 0x40, R0 ;
    [B0-----:R-:W-:Y:S15] IMAD.WIDE R2, R0, 0x8, R2 ;
    [B0-----:R-:W-:Y:S15] IMAD.WIDE R4, R0, 0x8, R4 ;
    [B0-----:R-:W0:Y:S15] LDG.E.64 R8, desc[UR4][R2.64] ;
    [B0-----:R-:W0:Y:S15] LDG.E.64 R10, desc[UR4][R2.64+0x2000] ;
    [B0-----:R-:W0:Y:S15] LDG.E.64 R12, desc[UR4][R2.64+0x4000] ;
    [B0-----:R-:W0:Y:S15] LDG.E.64 R14, desc[UR4][R2.64+0x6000] ;
    [B0-----:R-:W0:Y:S15] LDG.E.64 R16, desc[UR4][R2.64+0x8000] ;
    [B0-----:R-:W0:Y:S15] LDG.E.64 R18, desc[UR4][R2.64+0xa000] ;
    [B0-----:R-:W0:Y:S15] LDG.E.64 R20, desc[UR4][R2.64+0xc000] ;
    [B0-----:R-:W0:Y:S15] LDG.E.64 R22, desc[UR4][R2.64+0xe000] ;
    [B0-----:R-:W0:Y:S15] LDG.E.64 R24, desc[UR4][R2.64+0x10000] ;
    [B0-----:R-:W0:Y:S15] LDG.E.64 R26, desc[UR4][R2.64+0x12000] ;
    [B0-----:R-:W0:Y:S15] LDG.E.64 R28, desc[UR4][R2.64+0x14000] ;
    [B0-----:R-:W0:Y:S15] LDG.E.64 R30, desc[UR4][R2.64+0x16000] ;
    [B0-----:R-:W0:Y:S15] LDG.E.64 R32, desc[UR4][R2.64+0x18000] ;
    [B0-----:R-:W-:Y:S15] R2UR UR8, R24 ;
    [B0-----:R-:W-:Y:S15] R2UR UR9, R25 ;
    [B0-----:R-:W-:Y:S15] R2UR UR10, R26 ;
    [B0-----:R-:W-:Y:S15] R2UR UR11, R27 ;
    [B0-----:R-:W-:Y:S15] R2UR UR12, R28 ;
    [B0-----:R-:W-:Y:S15] R2UR UR13, R29 ;
    [B0-----:R-:W-:Y:S15] R2UR UR14, R30 ;
    [B0-----:R-:W-:Y:S15] R2UR UR15, R31 ;
    [B0-----:R-:W-:Y:S15] R2P PR, R32, 0x7f ;
    [B0-----:R-:W-:Y:S15] R2UR UR6, R33 ;
    [B0-----:R-:W-:Y:S15] UR2UP UPR, UR6, 0x7f ;
    [B0-----:R-:W0:Y:S15] MOV R30, 0x51075107 ;
    [B0-----:R-:W-:Y:S15] P2R R32, PR, RZ, 0x7f ;
    [B0-----:R-:W-:Y:S15] UP2UR UR6, UPR, URZ, 0x7f ;
    [B0-----:R-:W-:Y:S15] MOV R33, UR6 ;
    [B0-----:R-:W-:Y:S15] MOV R24, UR8 ;
    [B0-----:R-:W-:Y:S15] MOV R25, UR9 ;
    [B0-----:R-:W-:Y:S15] MOV R26, UR10 ;
    [B0-----:R-:W-:Y:S15] MOV R27, UR11 ;
    [B0-----:R-:W-:Y:S15] MOV R28, UR12 ;
    [B0-----:R-:W-:Y:S15] MOV R29, UR13 ;
    [B0-----:R-:W-:Y:S15] MOV R30, UR14 ;
    [B0-----:R-:W-:Y:S15] MOV R31, UR15 ;
    [B0-----:R-:W-:Y:S15] STG.E.64 desc[UR4][R4.64], R8 ;
    [B0-----:R-:W-:Y:S15] STG.E.64 desc[UR4][R4.64+0x2000], R10 ;
    [B0-----:R-:W-:Y:S15] STG.E.64 desc[UR4][R4.64+0x4000], R12 ;
    [B0-----:R-:W-:Y:S15] STG.E.64 desc[UR4][R4.64+0x6000], R14 ;
    [B0-----:R-:W-:Y:S15] STG.E.64 desc[UR4][R4.64+0x8000], R16 ;
    [B0-----:R-:W-:Y:S15] STG.E.64 desc[UR4][R4.64+0xa000], R18 ;
    [B0-----:R-:W-:Y:S15] STG.E.64 desc[UR4][R4.64+0xc000], R20 ;
    [B0-----:R-:W-:Y:S15] STG.E.64 desc[UR4][R4.64+0xe000], R22 ;
    [B0-----:R-:W-:Y:S15] STG.E.64 desc[UR4][R4.64+0x10000], R24 ;
    [B0-----:R-:W-:Y:S15] STG.E.64 desc[UR4][R4.64+0x12000], R26 ;
    [B0-----:R-:W-:Y:S15] STG.E.64 desc[UR4][R4.64+0x14000], R28 ;
    [B0-----:R-:W-:Y:S15] STG.E.64 desc[UR4][R4.64+0x16000], R30 ;
    [B0-----:R-:W-:Y:S15] STG.E.64 desc[UR4][R4.64+0x18000], R32 ;
    .exit
    [B0-----:R-:W-:Y:S15] EXIT ;
.L_end:
    [B------:R-:W-:Y:S00] BRA .L_end ;
    [B------:R-:W-:Y:S00] NOP ;
    [B------:R-:W-:Y:S00] NOP ;
    [B------:R-:W-:Y:S00] NOP ;
    [B------:R-:W-:Y:S00] NOP ;
    [B------:R-:W-:Y:S00] NOP ;
    [B------:R-:W-:Y:S00] NOP ;
    [B------:R-:W-:Y:S00] NOP ;
    [B------:R-:W-:Y:S00] NOP ;
