//! The functions that Kubernetes adds to CEL for quantities, versions and regular expressions.

use cel::{
    DeclarationError, Env, ExecutionError, add_member_overload, add_overload,
    common::types::{CelBool, CelDouble, CelInt, CelString},
};
use regex_lite::Regex;

use crate::values::{Amount, Version, sign};

type Outcome<T> = Result<T, ExecutionError>;

pub(crate) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    add_overload!(env, fn quantity: (CelString) -> Result<Amount>)?;
    add_overload!(env, fn is_quantity: (CelString) -> CelBool)?;
    add_overload!(env, fn sign_of: (Amount) -> CelInt, name = "sign")?;
    add_member_overload!(env, fn compare_to: (Amount, Amount) -> CelInt)?;
    add_member_overload!(env, fn is_greater_than: (Amount, Amount) -> CelBool)?;
    add_member_overload!(env, fn is_less_than: (Amount, Amount) -> CelBool)?;
    add_member_overload!(env, fn is_integer: (Amount) -> CelBool)?;
    add_member_overload!(env, fn as_integer: (Amount) -> Result<CelInt>)?;
    add_member_overload!(env, fn as_approximate_float: (Amount) -> CelDouble)?;
    add_member_overload!(env, fn add: (Amount, Amount) -> Amount)?;
    add_member_overload!(env, fn sub: (Amount, Amount) -> Amount)?;
    add_member_overload!(env, fn add_int: (Amount, CelInt) -> Amount, name = "add")?;
    add_member_overload!(env, fn sub_int: (Amount, CelInt) -> Amount, name = "sub")?;

    add_overload!(env, fn semver: (CelString) -> Result<Version>)?;
    add_overload!(env, fn is_semver: (CelString) -> CelBool)?;
    add_overload!(env, fn loose_semver: (CelString, CelBool) -> Result<Version>, name = "semver")?;
    add_overload!(env, fn is_loose_semver: (CelString, CelBool) -> CelBool, name = "isSemver")?;
    add_member_overload!(env, fn compare_to: (Version, Version) -> CelInt)?;
    add_member_overload!(env, fn is_greater_than: (Version, Version) -> CelBool)?;
    add_member_overload!(env, fn is_less_than: (Version, Version) -> CelBool)?;
    add_member_overload!(env, fn major: (Version) -> CelInt)?;
    add_member_overload!(env, fn minor: (Version) -> CelInt)?;
    add_member_overload!(env, fn patch: (Version) -> CelInt)?;

    // The `cel` crate's own `matches` would bring a second, much larger engine.
    add_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>, id = "matches")?;
    add_member_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>)?;
    add_member_overload!(env, fn find: (CelString, CelString) -> Result<CelString>)
}

fn compare_to<T: Ord>(one: &T, other: &T) -> CelInt {
    sign(one.cmp(other)).into()
}

fn is_greater_than<T: Ord>(one: &T, other: &T) -> CelBool {
    (one > other).into()
}

fn is_less_than<T: Ord>(one: &T, other: &T) -> CelBool {
    (one < other).into()
}

fn quantity(text: &CelString) -> Outcome<Amount> {
    let malformed = || ExecutionError::function_error("quantity", format!("{:?} is not a quantity", text.inner()));
    Amount::parse(text.inner()).ok_or_else(malformed)
}

fn is_quantity(text: &CelString) -> CelBool {
    quantity(text).is_ok().into()
}

fn sign_of(amount: &Amount) -> CelInt {
    sign(amount.0.cmp(&0)).into()
}

fn is_integer(amount: &Amount) -> CelBool {
    amount.whole().is_some().into()
}

fn as_integer(amount: &Amount) -> Outcome<CelInt> {
    amount.whole().map(CelInt::from).ok_or_else(|| ExecutionError::function_error("asInteger", "it is not an integer"))
}

fn as_approximate_float(amount: &Amount) -> CelDouble {
    (amount.0 as f64 / Amount::UNIT as f64).into()
}

fn add(one: &Amount, other: &Amount) -> Amount {
    Amount(one.0.saturating_add(other.0))
}

fn sub(one: &Amount, other: &Amount) -> Amount {
    Amount(one.0.saturating_sub(other.0))
}

fn add_int(one: &Amount, other: &CelInt) -> Amount {
    add(one, &Amount(i128::from(*other.inner()) * Amount::UNIT))
}

fn sub_int(one: &Amount, other: &CelInt) -> Amount {
    sub(one, &Amount(i128::from(*other.inner()) * Amount::UNIT))
}

fn semver(text: &CelString) -> Outcome<Version> {
    loose_semver(text, &false.into())
}

fn is_semver(text: &CelString) -> CelBool {
    semver(text).is_ok().into()
}

fn loose_semver(text: &CelString, is_loose: &CelBool) -> Outcome<Version> {
    let version = if *is_loose.inner() { Version::parse_loosely(text.inner()) } else { Version::parse(text.inner()) };
    version.ok_or_else(|| ExecutionError::function_error("semver", format!("{:?} is not a version", text.inner())))
}

fn is_loose_semver(text: &CelString, is_loose: &CelBool) -> CelBool {
    loose_semver(text, is_loose).is_ok().into()
}

fn major(version: &Version) -> CelInt {
    (version.0.major as i64).into()
}

fn minor(version: &Version) -> CelInt {
    (version.0.minor as i64).into()
}

fn patch(version: &Version) -> CelInt {
    (version.0.patch as i64).into()
}

fn regex(function: &str, pattern: &CelString) -> Outcome<Regex> {
    Regex::new(pattern.inner()).map_err(|error| ExecutionError::function_error(function, error))
}

fn matches(text: &CelString, pattern: &CelString) -> Outcome<CelBool> {
    Ok(regex("matches", pattern)?.is_match(text.inner()).into())
}

fn find(text: &CelString, pattern: &CelString) -> Outcome<CelString<'static>> {
    Ok(regex("find", pattern)?.find(text.inner()).map_or("", |found| found.as_str()).to_owned().into())
}
