//! Whatever reads as a rate, duration or size is printed in a form that reads the same.
#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use tollgate::clock::Span;
use tollgate::units::{Rate, Size};

fn reads_back<T: FromStr<Err: Debug> + Display + PartialEq + Debug>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse::<T>().unwrap(), value);
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    reads_back::<Rate>(text);
    reads_back::<Span>(text);
    reads_back::<Size>(text);
});
