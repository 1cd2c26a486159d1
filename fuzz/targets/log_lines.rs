//! A line of any format, and then the next by the same reader.
#![no_main]

use tollgate::tools::replay::lines::Format;

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    let mut lines = log.split(|&byte| byte == b'\n').peekable();
    if let Some(mut format) = lines.peek().and_then(|first| Format::detect(first)) {
        for line in lines {
            let _ = format.parse(line);
        }
    }
});
