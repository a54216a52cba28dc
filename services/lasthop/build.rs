//! Tells the binary where to find DuckDB's library: beside it in a package, else where it was built.

use std::env;

fn main() {
    println!("cargo::rerun-if-env-changed=DUCKDB_LIB_DIR");
    let on_macos = env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "macos");
    let own_dir = if on_macos { "@executable_path" } else { "$ORIGIN" };
    let packaged = [format!("{own_dir}/../lib"), format!("{own_dir}/../lib/lasthop")];
    for dir in packaged.into_iter().chain(env::var("DUCKDB_LIB_DIR")) {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{dir}");
    }
}
