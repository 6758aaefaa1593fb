//! Prints the optimised IR of PTX files: `cargo run -p warpsmith-ptx --example ir -- FILE...`.

use std::process::ExitCode;

fn main() -> std::io::Result<ExitCode> {
    let mut status = ExitCode::SUCCESS;
    for path in std::env::args().skip(1) {
        match warpsmith_ptx::parse(&std::fs::read(&path)?) {
            Ok(mut module) => {
                ir::optimise(&mut module, &ir::Options::default());
                println!("{module}");
            }
            Err(error) => {
                eprintln!("{path}: {error}");
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}
