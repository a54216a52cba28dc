//! Keeps a query from overflowing its stack, which no error could report: it ends the process.
//!
//! DuckDB bounds how deeply a statement and its types nest, and a large stack holds that much. It
//! does not bound JSON, which a statement can build to any depth and then have walked recursively.

/// For each thread that runs a query. Only the part that is used takes memory.
pub const STACK_BYTES: usize = 64 << 20;

/// DuckDB's own bound on the depth of an expression.
const MAX_JSON_DEPTH: usize = 1_000;

/// Gives [`STACK_BYTES`] to the threads that C and C++ start from now on. DuckDB has no setting for
/// the stacks of its workers.
pub fn enlarge_default_stack() {
    #[cfg(target_os = "linux")]
    {
        unsafe extern "C" {
            fn pthread_setattr_default_np(attributes: *const libc::pthread_attr_t) -> libc::c_int;
        }
        let mut attributes = std::mem::MaybeUninit::uninit();
        // SAFETY: the first call initialises the attributes, and the C library copies them.
        unsafe {
            libc::pthread_attr_init(attributes.as_mut_ptr());
            libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), STACK_BYTES);
            pthread_setattr_default_np(attributes.as_ptr());
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
}

/// The position of the first bracket in `json` that is nested too deeply.
pub(crate) fn too_deep_at(json: &[u8]) -> Option<usize> {
    if json.len() <= MAX_JSON_DEPTH {
        return None;
    }
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    json.iter().position(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_JSON_DEPTH
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_brackets_that_are_open_and_outside_strings_count() {
        let at = |json: String| too_deep_at(json.as_bytes());
        assert_eq!(at("[".repeat(1_000) + &"]".repeat(1_000)), None);
        assert_eq!(at("[".repeat(1_001)), Some(1_000));
        assert_eq!(at("[{}],".repeat(2_000)), None);
        assert_eq!(at(format!(r#""\"{}""#, "[".repeat(2_000))), None);
        assert_eq!(at(r#"{"]\\":"#.repeat(2_000)), Some(7_000));
    }
}
