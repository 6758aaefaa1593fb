//! Declares a table of timing parameters, so that each key's meaning, default and range stand in one place.

/// A key with its value, and the least and the most that it may be.
pub(crate) type Range = (&'static str, u32, u32, u32);

/// Numbers are written `key = default, least..=most;`. Keys of other types follow `[and]`.
macro_rules! section {
    (
        $(#[$about:meta])* $type:ident $name:literal:
        $($(#[$doc:meta])* $key:ident = $default:literal, $least:literal..=$most:literal;)*
        $([and] $($(#[$other_doc:meta])* $other:ident: $other_type:ty = $other_default:expr;)*)?
    ) => {
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields, default)]
        pub struct $type {
            $($(#[$doc])* pub $key: u32,)*
            $($($(#[$other_doc])* pub $other: $other_type,)*)?
        }

        impl Default for $type {
            fn default() -> Self {
                Self { $($key: $default,)* $($($other: $other_default,)*)? }
            }
        }

        impl $type {
            pub(crate) fn ranges(&self) -> Vec<crate::section::Range> {
                vec![$((concat!($name, ".", stringify!($key)), self.$key, $least, $most),)*]
            }
        }
    };
}

pub(crate) use section;
