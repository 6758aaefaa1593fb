.format 1
.module sm_90
.ptx_target 80
.file my%20files/k.cu
.undefined vprintf function

.variable table local constant 4 4
    .offset 0x0
        .bytes 0000803f

.variable counter global global 16 8
        .bytes 01000000 00000000 00000000 00000000
        .at 0x8 .relocation 4 counter 0

.bank 4
        .bytes 00000000 00000000
        .at 0x0 .relocation 2 vprintf 0

.kernel first global
    .registers 8
    .register_limit 32
    .frame_size 8
    .stack_size 8
    .shared_size 64
    .shared_align 16
    .barriers 1
    .max_threads 128 1 1
    .cluster_blocks 2 1 1
    .explicit_cluster
    .parameter 0x0 8
    .calls vprintf
    .inner_function $first$helper .L_80 .L_90 0
    .attribute 0x31 data
        .word .L_20
    .bank 2
        .word .L_40
        .word .L_70
    .code
.L_0:
    .line 0 12
    /*0000*/ [B------:R-:W0:-:S02] S2R R0, SR_TID.X ;
    /*0010*/ [B0-----:R-:W-:-:S05] FADD R1, R0, 0x7fc00001 ;
.L_20:
    .warp_sync 1
    /*0020*/ [B------:R-:W-:-:S01] NOP ;
    .targets .L_40 .L_70
    /*0030*/ [B------:R-:W-:-:S05] BRX R2 .L_0 ;
.L_40:
    /*0040*/ [B------:R-:W-:-:S01] MOV R4, .L_60 ;
    /*0050*/ [B------:R-:W-:-:S05] CALL.REL.NOINC .L_80 ;
.L_60:
    .system_call
    /*0060*/ [B------:R-:W-:-:S05] CALL.ABS.NOINC R2 ;
.L_70:
    .exit
    /*0070*/ [B------:R-:W-:-:S05] EXIT ;
.L_80:
    /*0080*/ [B------:R-:W-:-:S05] RET.REL.NODEC R4 .L_0 ;
.L_90:
