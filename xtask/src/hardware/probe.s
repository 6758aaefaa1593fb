// What PTX cannot ask of a GPU: each bare MUFU function, FCHK, and constant bank 0. Its launch, and the order of its
// results, are in the test kit's `recording` module. Every instruction stalls for as long as it can.
.format 1
.module sm_90
.ptx_target 90

.kernel probe global
    .registers 24
    .parameter 0x0 8
    .parameter 0x8 8
    .parameter 0x10 8
    .parameter 0x18 8
    .parameter 0x20 8
    .parameter 0x28 8
    .code
    [B------:R-:W0:Y:S15] LDC R1, c[0x0][0x28] ;
    [B------:R-:W0:Y:S15] S2R R0, SR_TID.X ;
    [B------:R-:W0:Y:S15] S2R R6, SR_CTAID.X ;
    [B------:R-:W0:Y:S15] LDC.64 R2, c[0x0][0x210] ;
    [B------:R-:W0:Y:S15] LDC.64 R4, c[0x0][0x218] ;
    [B------:R-:W-:Y:S15] ULDC.64 UR4, c[0x0][0x208] ;
    [B0-----:R-:W-:Y:S15] IMAD R0, R6, 0x40, R0 ;
    [B------:R-:W-:Y:S15] IMAD.WIDE R2, R0, 0x8, R2 ;
    [B------:R-:W-:Y:S15] IMAD.WIDE R4, R0, 0x8, R4 ;
    [B------:R-:W0:Y:S15] LDG.E R6, desc[UR4][R2.64] ;
    [B------:R-:W0:Y:S15] LDG.E R7, desc[UR4][R2.64+0x2000] ;
    [B0-----:R-:W1:Y:S15] MUFU.COS R8, R6 ;
    [B------:R-:W1:Y:S15] MUFU.SIN R9, R6 ;
    [B------:R-:W1:Y:S15] MUFU.EX2 R10, R6 ;
    [B------:R-:W1:Y:S15] MUFU.LG2 R11, R6 ;
    [B------:R-:W1:Y:S15] MUFU.RCP R12, R6 ;
    [B------:R-:W1:Y:S15] MUFU.RSQ R13, R6 ;
    [B------:R-:W1:Y:S15] MUFU.RCP64H R14, R6 ;
    [B------:R-:W1:Y:S15] MUFU.RSQ64H R15, R6 ;
    [B------:R-:W1:Y:S15] MUFU.SQRT R16, R6 ;
    [B------:R-:W1:Y:S15] MUFU.TANH R17, R6 ;
    [B------:R-:W1:Y:S15] FCHK P0, R6, R7 ;
    [B-1----:R-:W-:Y:S15] SEL R18, RZ, 0x1, !P0 ;
    [B------:R-:W-:Y:S15] IMAD.SHL.U32 R0, R0, 0x4, RZ ;
    [B------:R-:W-:Y:S15] VIMNMX.U32 R0, R0, 0x20c, PT ;
    [B------:R-:W1:Y:S15] LDC R19, c[0x0][R0] ;
    [B-1----:R-:W-:Y:S15] STG.E desc[UR4][R4.64], R8 ;
    [B------:R-:W-:Y:S15] STG.E desc[UR4][R4.64+0x2000], R9 ;
    [B------:R-:W-:Y:S15] STG.E desc[UR4][R4.64+0x4000], R10 ;
    [B------:R-:W-:Y:S15] STG.E desc[UR4][R4.64+0x6000], R11 ;
    [B------:R-:W-:Y:S15] STG.E desc[UR4][R4.64+0x8000], R12 ;
    [B------:R-:W-:Y:S15] STG.E desc[UR4][R4.64+0xa000], R13 ;
    [B------:R-:W-:Y:S15] STG.E desc[UR4][R4.64+0xc000], R14 ;
    [B------:R-:W-:Y:S15] STG.E desc[UR4][R4.64+0xe000], R15 ;
    [B------:R-:W-:Y:S15] STG.E desc[UR4][R4.64+0x10000], R16 ;
    [B------:R-:W-:Y:S15] STG.E desc[UR4][R4.64+0x12000], R17 ;
    [B------:R-:W-:Y:S15] STG.E desc[UR4][R4.64+0x14000], R18 ;
    [B------:R-:W-:Y:S15] STG.E desc[UR4][R4.64+0x16000], R19 ;
    .exit
    [B------:R-:W-:Y:S15] EXIT ;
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
