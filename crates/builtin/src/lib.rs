//! The OpenMP device runtime and the `__nv_*` math functions, as portable IR.
//!
//! Both are `no_std` Rust, in `openmp/` and `math/` beside this crate's source. `cargo xtask builtin` compiles them to
//! the PTX in `ptx/`. A module gets private copies of what it calls before it is optimised, which lets them be inlined.

mod import;
mod kernels;
mod reductions;
mod regions;

use std::sync::OnceLock;

use ir::{Declaration, Inlining, Linkage, Module};

use import::Library;

/// The release of LLVM whose interface the OpenMP runtime has.
pub const LLVM_VERSION: u32 = 22;

/// clang defines this variable in all OpenMP device code.
const OPENMP_MARKER: &str = "__omp_rtl_debug_kind";
/// The names of the user routines are no sign of clang's code: gcc's has them too, and brings its own runtime.
const INTERNAL_PREFIX: &str = "__kmpc_";
const OPENMP_PREFIXES: [&str; 3] = [INTERNAL_PREFIX, "omp_", "__llvm_omp_"];
const MATH_PREFIX: &str = "__nv_";

const OPENMP_PTX: &[u8] = include_bytes!("../ptx/openmp.ptx");
const MATH_PTX: &[u8] = include_bytes!("../ptx/math.ptx");

static OPENMP: OnceLock<Library> = OnceLock::new();
static MATH: OnceLock<Library> = OnceLock::new();

/// Gives bodies to the functions that a module declares and that are built in. Others stay as they are.
pub fn resolve(module: &mut Module) {
    let declares = |module: &Module, prefix| {
        let mut undefined = module.functions.values().filter(|function| is_undefined(function));
        undefined.any(|function| function.name.starts_with(prefix))
    };
    if !module.functions.values().any(is_undefined) {
        return;
    }
    if declares(module, INTERNAL_PREFIX) || module.variables.values().any(|variable| variable.name == OPENMP_MARKER) {
        kernels::prepare(module);
        regions::prepare(module);
        let library = OPENMP.get_or_init(|| Library::new(OPENMP_PTX));
        // Most of an entry point folds away in its caller. What does not is in the functions that rustc kept apart.
        library.import(module, Inlining::Always);
    }
    if declares(module, MATH_PREFIX) {
        MATH.get_or_init(|| Library::new(MATH_PTX)).import(module, Inlining::BySize);
    }
}

fn is_undefined(function: &Declaration) -> bool {
    function.body.is_none() && function.linkage == Linkage::Extern
}

/// Why a function that one might expect to be built in is still undefined.
pub fn explain_missing(name: &str) -> Option<String> {
    if OPENMP_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
        Some(format!(
            "warpsmith's OpenMP device runtime has the interface of LLVM {LLVM_VERSION}, \
             and no such entry point with these parameters"
        ))
    } else {
        name.starts_with(MATH_PREFIX)
            .then(|| "warpsmith's math library lacks it, and NVIDIA's libdevice was not linked".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_libraries_need_only_what_a_driver_supplies() {
        for text in [OPENMP_PTX, MATH_PTX] {
            let module = ptx::parse_library(text).unwrap();
            let mut undefined = module.functions.values().filter(|function| is_undefined(function));
            assert!(undefined.all(|function| ["malloc", "free", "vprintf", "__assertfail"].contains(&&*function.name)));
        }
    }

    #[test]
    fn only_undefined_functions_get_bodies() {
        let text = b".version 8.0 .target sm_90 .weak .global .u32 __omp_rtl_debug_kind;
            .visible .func (.param .b32 number) omp_get_thread_num() { st.param.b32 [number], 7; ret; }
            .extern .func (.param .b32 number) omp_get_team_num();
            .extern .func (.param .b32 number) omp_of_the_user();
            .extern .func (.param .b64 size) __nv_fabs(.param .b64 x);";
        let mut module = ptx::parse(text).unwrap();
        resolve(&mut module);
        let linkages: Vec<_> = module.functions.values().map(|function| function.linkage).collect();
        assert_eq!(linkages, [Linkage::Visible, Linkage::Internal, Linkage::Extern, Linkage::Internal]);
        assert_eq!(module.variables.len(), 1);
    }

    #[test]
    fn another_compilers_user_routines_are_left_to_its_own_runtime() {
        let text = b".version 8.0 .target sm_90 .extern .func (.param .b32 number) omp_get_thread_num();";
        let mut module = ptx::parse(text).unwrap();
        resolve(&mut module);
        assert!(module.functions.values().all(is_undefined));
    }
}
