//! Reads files, folders and standard input, and sorts what they hold.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use model::{GroupSpec, Kind, Name, document, well_known::PRIORITY_CONFIG_MAP};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    Capture, Error, capture,
    documents::{Document, cleaned, documents},
    groups, json, some_of,
};

/// Of all files together. `kubectl get -o json` prints about 2 GB for 5,000 nodes with 150,000 pods.
pub const MAX_INPUT_BYTES: u64 = 4 << 30;
const MAX_LIST_DEPTH: u32 = 8;
const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];
/// Nobody expects these to play a part, so passing them over gets no note.
const COMPANION_KINDS: [&str; 9] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "Event",
    "Ingress",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "ServiceAccount",
];

/// All that some files hold.
#[derive(Default)]
pub struct Input {
    pub groups: Vec<GroupSpec>,
    pub capture: Option<Capture>,
    pub(crate) objects: Vec<Object>,
    ignored_kinds: BTreeSet<String>,
    ignored_files: BTreeSet<Name>,
    bytes: u64,
}

pub(crate) struct Object {
    pub file: Name,
    pub kind: FileKind,
    pub json: Box<str>,
}

/// Files hold two kinds that decisions never see, because their effect is in the pods.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileKind {
    Read(Kind),
    Deployment,
    PriorityClass,
}

impl FileKind {
    fn identify(api_version: &str, name: &str) -> Option<Self> {
        match (api_version.split('/').next(), name) {
            (Some("apps"), "Deployment") => Some(Self::Deployment),
            (Some("scheduling.k8s.io"), "PriorityClass") => Some(Self::PriorityClass),
            _ => Kind::identify(api_version, name).map(Self::Read),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Read(kind) => kind.name(),
            Self::Deployment => "Deployment",
            Self::PriorityClass => "PriorityClass",
        }
    }
}

/// The fields that tell what a document is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a Kubernetes object, with apiVersion and kind")]
struct Head<'a> {
    api_version: Option<String>,
    kind: Option<String>,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
    #[serde(borrow)]
    node_groups: Option<&'a RawValue>,
}

/// What a list says about its items.
#[derive(Clone, Copy, Default)]
struct Parent<'a> {
    api_version: Option<&'a str>,
    kind: Option<&'a str>,
    depth: u32,
}

impl Input {
    /// Reads a file, standard input for `-`, or every `.json`, `.yaml` and `.yml` file under a folder.
    pub fn read_path(&mut self, path: &Path) -> Result<(), Error> {
        if path.as_os_str() == "-" {
            return self.read_stream("standard input", io::stdin().lock(), 0, false);
        }
        if !path.is_dir() {
            return self.read_file(path, false);
        }
        match self.read_folder(path)? {
            0 => Err(Error::at(path.display(), "the folder has no .json, .yaml or .yml file")),
            _ => Ok(()),
        }
    }

    pub fn read_text(&mut self, name: &str, text: &str) -> Result<(), Error> {
        self.sort(name.into(), text, false)
    }

    /// What was passed over.
    pub fn notes(&self) -> Vec<String> {
        let kinds = format!("Objects of these kinds play no part: {}.", some_of(&self.ignored_kinds));
        let files = format!("These files hold something that is not an object: {}.", some_of(&self.ignored_files));
        let notes = [(self.ignored_kinds.is_empty(), kinds), (self.ignored_files.is_empty(), files)];
        notes.into_iter().filter(|(empty, _)| !empty).map(|(_, note)| note).collect()
    }

    /// Returns the number of files. Hidden entries and links to folders are passed over.
    fn read_folder(&mut self, folder: &Path) -> Result<usize, Error> {
        let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = entries.map_err(|error| Error::at(folder.display(), error))?;
        entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        entries.sort_by_key(fs::DirEntry::file_name);
        let mut files = 0;
        for entry in entries {
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files += self.read_folder(&path)?;
            } else if path.extension().is_some_and(|own| EXTENSIONS.iter().any(|e| own.eq_ignore_ascii_case(e))) {
                self.read_file(&path, true)?;
                files += 1;
            }
        }
        Ok(files)
    }

    fn read_file(&mut self, path: &Path, in_folder: bool) -> Result<(), Error> {
        let file = File::open(path).map_err(|error| Error::at(path.display(), error))?;
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        self.read_stream(&path.to_string_lossy(), file, size, in_folder)
    }

    fn read_stream(&mut self, name: &str, stream: impl Read, size: u64, in_folder: bool) -> Result<(), Error> {
        let (room, mut bytes) = (MAX_INPUT_BYTES - self.bytes, Vec::new());
        if size <= room {
            bytes.reserve_exact(size as usize);
            stream.take(room + 1).read_to_end(&mut bytes).map_err(|error| Error::at(name, error))?;
        }
        if size.max(bytes.len() as u64) > room {
            return Err(Error::at(name, format_args!("the input is over the limit of {} GiB", MAX_INPUT_BYTES >> 30)));
        }
        self.bytes += bytes.len() as u64;
        self.sort(name.into(), &document::text(&bytes).map_err(|cause| Error::at(name, cause))?, in_folder)
    }

    fn sort(&mut self, file: Name, text: &str, in_folder: bool) -> Result<(), Error> {
        let text = cleaned(text);
        let documents = documents(&text).map_err(|cause| Error::at(&file, cause))?;
        // As a command that failed leaves it.
        if documents.is_empty() && !in_folder {
            return Err(Error::at(file, "it holds no document"));
        }
        for document in documents {
            self.sort_document(&file, &document, in_folder).map_err(|cause| Error::at(&file, cause))?;
        }
        Ok(())
    }

    fn sort_document(&mut self, file: &Name, document: &Document, in_folder: bool) -> Result<(), String> {
        let at_line = |cause| format!("the document at line {}: {cause}", document.line());
        let head = head_of(&document.json).map_err(at_line)?;
        match head.kind.as_deref() {
            None if head.node_groups.is_some() => self.groups.extend(groups::parse(&document.in_place())?),
            // Such as the values of a chart.
            None if in_folder && head.api_version.is_none() => drop(self.ignored_files.insert(file.clone())),
            Some(capture::KIND) => {
                if self.capture.replace(Capture::parse(&document.json)?).is_some() {
                    return Err("only one snapshot can be read at a time".to_owned());
                }
            }
            _ => self.sort_object(file, &document.json, head, Parent::default()).map_err(at_line)?,
        }
        Ok(())
    }

    fn sort_object(&mut self, file: &Name, json: &str, head: Head, parent: Parent) -> Result<(), String> {
        let name = head.kind.as_deref().or(parent.kind).ok_or("it has no `kind`, and is not a list of `nodeGroups`")?;
        let api_version = head.api_version.as_deref().or(parent.api_version);
        if let (Some(item_kind), Some(items)) = (name.strip_suffix("List"), &head.items) {
            if parent.depth == MAX_LIST_DEPTH {
                return Err(format!("lists are nested more than {MAX_LIST_DEPTH} deep"));
            }
            let kind = Some(item_kind).filter(|kind| !kind.is_empty());
            let list = Parent { api_version: kind.and(api_version), kind, depth: parent.depth + 1 };
            return items.iter().enumerate().try_for_each(|(index, item)| {
                let sorted = head_of(item.get()).and_then(|head| self.sort_object(file, item.get(), head, list));
                sorted.map_err(|cause| format!("items[{index}]: {cause}"))
            });
        }
        let api_version = api_version.ok_or_else(|| format!("the {name} has no `apiVersion`"))?;
        match FileKind::identify(api_version, name) {
            Some(FileKind::Read(Kind::ConfigMap)) if !json.contains(PRIORITY_CONFIG_MAP) => {}
            Some(kind) => self.objects.push(Object { file: file.clone(), kind, json: json.into() }),
            None if name.ends_with("List") || COMPANION_KINDS.contains(&name) => {}
            None => drop(self.ignored_kinds.insert(format!("{name} ({api_version})"))),
        }
        Ok(())
    }
}

/// A bare array, as `jq .items` prints it, counts as a list.
fn head_of(json: &str) -> Result<Head<'_>, String> {
    if json.starts_with('[') {
        let items = Some(json::parse(json)?);
        return Ok(Head { api_version: None, kind: Some("List".to_owned()), items, node_groups: None });
    }
    json::parse(json)
}
