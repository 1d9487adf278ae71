//! The variable `device`. It notes which attributes and capacities an expression reads.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Mutex, MutexGuard, PoisonError},
};

use cel::{
    ExecutionError,
    common::{
        traits::{Container, Indexer, Iterable, Sizer},
        types::{CelBool, CelInt, CelMap, CelMapKey, CelString, Type},
        value::{CowVal, Val},
    },
};
use model::{Attribute, Device, Name};

use crate::values::{Amount, Version};

/// Names of attributes and capacities, without their domains.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Reads {
    names: Vec<String>,
    /// Something was counted or listed, which depends on every name.
    is_all: bool,
}

impl Reads {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.is_all || self.names.iter().any(|read| name.ends_with(read.as_str()))
    }
}

#[derive(Debug, Default)]
pub(crate) struct ReadsSoFar(Mutex<Reads>);

impl From<Reads> for ReadsSoFar {
    fn from(reads: Reads) -> Self {
        Self(Mutex::new(reads))
    }
}

impl ReadsSoFar {
    pub(crate) fn into_reads(self) -> Reads {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock(&self) -> MutexGuard<'_, Reads> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, key: &dyn Val) {
        let mut reads = self.lock();
        if let Some(name) = key.downcast_ref::<CelString>().map(CelString::inner)
            && !reads.names.iter().any(|read| read == name)
        {
            reads.names.push(name.to_owned());
        }
    }

    fn note_all(&self) {
        self.lock().is_all = true;
    }
}

type Boxed<'v> = Box<dyn Val + 'v>;

pub(crate) fn device<'v>(driver: &'v str, device: &'v Device, reads: &'v ReadsSoFar) -> Boxed<'v> {
    let attributes = device.attributes.iter().filter_map(|(name, attribute)| Some((name, value_of(attribute)?)));
    let capacity = device.capacity.iter().map(|(name, own)| (name, Box::new(Amount(own.value.nanos())) as Boxed));
    Box::new(map_of([
        ("driver", Box::new(CelString::from(driver)) as Boxed),
        ("allowMultipleAllocations", Box::new(CelBool::from(device.is_shareable))),
        ("attributes", by_domain(driver, attributes, reads)),
        ("capacity", by_domain(driver, capacity, reads)),
    ]))
}

/// `None` for a malformed version, which no API server would store.
fn value_of(attribute: &Attribute) -> Option<Boxed<'_>> {
    Some(match attribute {
        Attribute::Int(number) => Box::new(CelInt::from(*number)),
        Attribute::Bool(holds) => Box::new(CelBool::from(*holds)),
        Attribute::String(text) => Box::new(CelString::from(&**text)),
        Attribute::Version(text) => Box::new(Version::parse(text)?),
    })
}

fn map_of<'v>(entries: impl IntoIterator<Item = (&'v str, Boxed<'v>)>) -> CelMap<'v> {
    let entries = entries.into_iter().map(|(key, value)| (CelMapKey::String(key.into()), value));
    entries.collect::<HashMap<_, _>>().into()
}

fn by_domain<'v>(
    driver: &'v str,
    values: impl Iterator<Item = (&'v Name, Boxed<'v>)>,
    reads: &'v ReadsSoFar,
) -> Boxed<'v> {
    let mut domains: BTreeMap<&str, Vec<(&str, Boxed)>> = BTreeMap::new();
    for (name, value) in values {
        let (domain, name) = name.split_once('/').unwrap_or((driver, name));
        domains.entry(domain).or_default().push((name, value));
    }
    let domains = domains.into_iter().map(|(domain, values)| {
        (domain, Box::new(WatchedMap { map: map_of(values), holds_domains: false, reads }) as Boxed)
    });
    Box::new(WatchedMap { map: map_of(domains), holds_domains: true, reads })
}

#[derive(Clone, Debug)]
struct WatchedMap<'v> {
    map: CelMap<'v>,
    /// Its values are maps, and an unknown key gives an empty one.
    holds_domains: bool,
    reads: &'v ReadsSoFar,
}

impl Val for WatchedMap<'_> {
    fn get_type(&self) -> &Type {
        self.map.get_type()
    }

    fn cel_type() -> &'static Type {
        CelMap::cel_type()
    }

    fn as_container(&self) -> Option<&dyn Container> {
        Some(self)
    }

    fn as_indexer<'b, 'w>(&'b self) -> Option<&'b (dyn Indexer + 'w)>
    where
        Self: 'w,
    {
        Some(self)
    }

    fn as_iterable<'b, 'w>(&'b self) -> Option<&'b (dyn Iterable + 'w)>
    where
        Self: 'w,
    {
        self.reads.note_all();
        self.map.as_iterable()
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.reads.note_all();
        self.map.as_sizer()
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.reads.note_all();
        self.map.equals(other)
    }

    fn clone_as_boxed<'w>(&self) -> Box<dyn Val + 'w>
    where
        Self: 'w,
    {
        Box::new(self.clone())
    }
}

impl Container for WatchedMap<'_> {
    fn contains(&self, key: &dyn Val) -> Result<bool, ExecutionError> {
        if self.holds_domains {
            self.reads.note_all();
        } else {
            self.reads.note(key);
        }
        self.map.contains(key)
    }
}

impl Indexer for WatchedMap<'_> {
    fn get<'b, 'w>(&'b self, key: &dyn Val) -> Result<CowVal<'b, 'w>, ExecutionError>
    where
        Self: 'w,
    {
        if !self.holds_domains {
            self.reads.note(key);
        } else if !self.map.contains(key)? {
            return Ok(CowVal::owned(WatchedMap { map: CelMap::default(), holds_domains: false, reads: self.reads }));
        }
        Indexer::get(&self.map, key)
    }

    fn steal<'w>(self: Box<Self>, key: &dyn Val) -> Result<Box<dyn Val + 'w>, ExecutionError>
    where
        Self: 'w,
    {
        self.get(key).map(CowVal::into_owned)
    }
}
