//! Kubernetes' quantities and semantic versions, as CEL values.

use std::{any::Any, cmp::Ordering};

use cel::common::{
    types::{Kind, Type},
    value::{StaticVal, Val},
};

/// A quantity in billionths. Unlike an amount of a resource it may be negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Amount(pub i128);

/// A version without its build metadata, which no comparison reads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(pub semver::Version);

impl Amount {
    pub(crate) const UNIT: i128 = 1_000_000_000;

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
        let is_bare = !digits.contains(char::is_whitespace) && (sign == 1 || !digits.starts_with(['-', '+']));
        let quantity: model::Quantity = digits.parse().ok().filter(|_| is_bare)?;
        Some(Self(sign * quantity.nanos()))
    }

    pub(crate) fn whole(self) -> Option<i64> {
        i64::try_from(self.0 / Self::UNIT).ok().filter(|_| self.0 % Self::UNIT == 0)
    }
}

impl Version {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let version = semver::Version::parse(text).ok()?;
        Some(Self(semver::Version { build: semver::BuildMetadata::EMPTY, ..version }))
    }

    /// Also accepts a leading `v`, leading zeros, and a missing minor or patch number.
    pub(crate) fn parse_loosely(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
        let numbers: Vec<u64> = numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        match numbers[..] {
            [major] if rest.is_empty() => Self::parse(&format!("{major}.0.0")),
            [major, minor] if rest.is_empty() => Self::parse(&format!("{major}.{minor}.0")),
            [major, minor, patch] => Self::parse(&format!("{major}.{minor}.{patch}{rest}")),
            _ => None,
        }
    }
}

pub(crate) fn sign(order: Ordering) -> i64 {
    order as i64
}

macro_rules! opaque_value {
    ($value:ident, $name:literal) => {
        impl Val for $value {
            fn get_type(&self) -> &Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static Type {
                static TYPE: Type = Type::simple_type(Kind::Opaque, $name);
                &TYPE
            }

            fn equals(&self, other: &dyn Val) -> bool {
                other.downcast_ref::<Self>() == Some(self)
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn Any> {
                Some(self)
            }
        }

        impl StaticVal for $value {}
    };
}

opaque_value!(Amount, "kubernetes.Quantity");
opaque_value!(Version, "kubernetes.Semver");
