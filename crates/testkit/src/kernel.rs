//! The one shape that all test kernels have, so that anything that can run one can run them all.

/// Threads in a block, for most kernels.
pub const BLOCK: usize = 64;

/// The stack limit to run with. Through a pointer a call may seem recursive, and then no compiler can bound its stack.
pub const STACK_BYTES: u64 = 4096;

/// Scalar parameters after the two pointers.
pub const UNIFORMS: usize = 4;

/// A kernel and one launch of it. Its parameters are the input's address, the output's, and the uniforms.
///
/// Both buffers are rows of one `u64` for each thread. The output starts as zeros.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub name: String,
    /// The entry and whatever it calls, without a module's header.
    pub ptx: String,
    /// A multiple of `block`.
    pub threads: usize,
    pub block: usize,
    pub input: Vec<u64>,
    pub uniforms: [u64; UNIFORMS],
    pub output_rows: usize,
}

impl Kernel {
    pub fn output_len(&self) -> usize {
        self.output_rows * self.threads
    }
}

/// The target with all that the SM version has.
pub fn target(sm: u32) -> String {
    format!("sm_{sm}{}", if sm == 90 { "a" } else { "" })
}

/// A module that holds the kernels.
pub fn module<'a>(sm: u32, kernels: impl IntoIterator<Item = &'a Kernel>) -> String {
    let mut text = format!(".version 8.8\n.target {}\n.address_size 64\n", target(sm));
    text.extend(kernels.into_iter().flat_map(|kernel| ["\n", &kernel.ptx]));
    text
}

pub(crate) fn parameters() -> String {
    let uniforms: String = (0..UNIFORMS).map(|index| format!(", .param .b64 u{index}")).collect();
    format!(".param .b64 input, .param .b64 output{uniforms}")
}

/// An entry around `body`, which finds its thread's number in the block in `%thread`, its own element of each buffer's
/// first row at `%in` and `%out`, and the uniforms in the parameters `u0` and up.
pub(crate) fn entry(name: &str, directives: &str, body: &str) -> String {
    let parameters = parameters();
    format!(
        ".visible .entry {name}({parameters}) {directives}
{{
.reg .b32 %thread, %index;
.reg .b64 %in, %out;
mov.u32 %thread, %tid.x;
mov.u32 %index, %ctaid.x;
mad.lo.u32 %index, %index, {BLOCK}, %thread;
ld.param.b64 %in, [input];
ld.param.b64 %out, [output];
mad.wide.u32 %in, %index, 8, %in;
mad.wide.u32 %out, %index, 8, %out;
{body}ret;
}}
"
    )
}

/// The type of the register that holds a value of that many bits.
pub(crate) fn register_type(bits: u32) -> &'static str {
    match bits {
        1 => "pred",
        ..=16 => "b16",
        32 => "b32",
        _ => "b64",
    }
}

/// Loads `register` from `place`. A predicate is the lowest bit there.
pub(crate) fn load(bits: u32, space: &str, register: &str, place: &str) -> String {
    match register_type(bits) {
        "pred" => format!(
            "{{ .reg .b32 %bit; ld.{space}.b32 %bit, [{place}]; \
             and.b32 %bit, %bit, 1; setp.ne.b32 {register}, %bit, 0; }}\n"
        ),
        ty => format!("ld.{space}.{ty} {register}, [{place}];\n"),
    }
}

/// Stores `register` at a byte offset from `%out`.
pub(crate) fn store(bits: u32, register: &str, offset: usize) -> String {
    match register_type(bits) {
        "pred" => {
            format!("{{ .reg .b32 %bit; selp.b32 %bit, 1, 0, {register}; st.global.b32 [%out+{offset}], %bit; }}\n")
        }
        ty => format!("st.global.{ty} [%out+{offset}], {register};\n"),
    }
}
