//! Reads files, folders and standard input, and sorts what they hold.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use model::{GroupSpec, HeadroomSpec, Kind, Name};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    Capture, Error, capture,
    documents::{Document, read_documents},
    groups, json, some_of,
    sorting::{ListType, Sorted, sort},
};

/// Of all files together. `kubectl get -o json` prints about 2 GB for 5,000 nodes with 150,000 pods.
pub const MAX_INPUT_BYTES: u64 = 4 << 30;
const MAX_LIST_DEPTH: u32 = 8;
const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];

/// All that some files hold.
#[derive(Default)]
pub struct Input {
    pub groups: Vec<GroupSpec>,
    pub headroom: Vec<HeadroomSpec>,
    pub capture: Option<Capture>,
    pub(crate) objects: Vec<Object>,
    ignored_kinds: BTreeSet<String>,
    pod_makers: BTreeSet<String>,
    ignored_files: BTreeSet<Name>,
    run_together: BTreeSet<String>,
    bytes: u64,
}

pub(crate) struct Object {
    pub file: Name,
    pub kind: FileKind,
    pub json: Box<str>,
    /// A pod that a cluster has admitted and bound, so that nothing is left to do to it.
    pub is_settled: bool,
}

/// Files hold some kinds that decisions never see, because their effect is in the pods.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileKind {
    Read(Kind),
    CronJob,
    Deployment,
    LimitRange,
    PodAutoscaler,
    PriorityClass,
}

impl FileKind {
    const UNSEEN: [Self; 5] =
        [Self::CronJob, Self::Deployment, Self::LimitRange, Self::PodAutoscaler, Self::PriorityClass];

    pub fn identify(api_version: &str, name: &str) -> Option<Self> {
        match (api_version.split('/').next(), name) {
            (Some("batch"), "CronJob") => Some(Self::CronJob),
            (Some("apps"), "Deployment") => Some(Self::Deployment),
            (Some("v1"), "LimitRange") => Some(Self::LimitRange),
            (Some("autoscaling"), "HorizontalPodAutoscaler") => Some(Self::PodAutoscaler),
            (Some("scheduling.k8s.io"), "PriorityClass") => Some(Self::PriorityClass),
            _ => Kind::identify(api_version, name).map(Self::Read),
        }
    }

    pub fn is_name_of_one(name: &str) -> bool {
        Kind::ALL.iter().any(|kind| kind.name() == name) || Self::UNSEEN.iter().any(|kind| kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Read(kind) => kind.name(),
            Self::CronJob => "CronJob",
            Self::Deployment => "Deployment",
            Self::LimitRange => "LimitRange",
            Self::PodAutoscaler => "HorizontalPodAutoscaler",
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
    #[serde(borrow)]
    headroom: Option<&'a RawValue>,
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
        self.read_stream(name, text.as_bytes(), text.len() as u64, false)
    }

    /// Reads objects that those of the files replace, where they share a name.
    pub fn read_beneath(&mut self, name: &str, text: &str) -> Result<(), Error> {
        let from_files = self.objects.len();
        self.read_text(name, text)?;
        self.objects.rotate_left(from_files);
        Ok(())
    }

    /// What was passed over.
    pub fn notes(&self) -> Vec<String> {
        let kinds = format!("Objects of these kinds play no part: {}.", some_of(&self.ignored_kinds));
        let files = format!("These files hold something that is not an object: {}.", some_of(&self.ignored_files));
        let makers =
            format!("These objects probably make pods, which are not simulated: {}.", some_of(&self.pod_makers));
        let run_together = some_of(&self.run_together);
        let run_together = format!(
            "These documents give `kind` twice, as if a `---` were missing, and the last counts: {run_together}."
        );
        let notes = [
            (self.pod_makers.is_empty(), makers),
            (self.ignored_kinds.is_empty(), kinds),
            (self.ignored_files.is_empty(), files),
            (self.run_together.is_empty(), run_together),
        ];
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
            } else if has_manifest_extension(&path) {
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
        let too_large =
            || Error::at(name, format_args!("the input is over the limit of {} GiB", MAX_INPUT_BYTES >> 30));
        let room = MAX_INPUT_BYTES - self.bytes;
        if size > room {
            return Err(too_large());
        }
        let mut stream = stream.take(room + 1);
        let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(&mut stream);
        let file = Name::from(name);
        let mut is_empty = true;
        let outcome = read_documents(&mut text, &mut |document| {
            is_empty = false;
            self.add_document(&file, document, in_folder)
        });
        if stream.limit() == 0 {
            return Err(too_large());
        }
        self.bytes += room + 1 - stream.limit();
        outcome.map_err(|cause| Error::at(name, cause))?;
        // As a command that failed leaves it.
        if is_empty && !in_folder {
            return Err(Error::at(name, "it holds no document"));
        }
        Ok(())
    }

    fn add_document(&mut self, file: &Name, mut document: Document, in_folder: bool) -> Result<(), String> {
        let line = document.line();
        let at_line = |cause| format!("the document at line {line}: {cause}");
        if document.content.repeats_kind {
            self.run_together.insert(format!("{file} at line {line}"));
        }
        let items = document.content.items.take();
        let json = &document.content.json;
        let head = head_of(json).map_err(at_line)?;
        match (head.kind.as_deref(), items) {
            (None, _) if head.node_groups.is_some() || head.headroom.is_some() => {
                let file = groups::parse_file(&document.in_place())?;
                self.groups.extend(file.node_groups);
                self.headroom.extend(file.headroom);
            }
            // Such as the values of a chart.
            (None, _) if in_folder && head.api_version.is_none() => drop(self.ignored_files.insert(file.clone())),
            (Some(capture::KIND), _) => {
                if self.capture.replace(Capture::parse(json)?).is_some() {
                    return Err("only one snapshot can be read at a time".to_owned());
                }
            }
            (Some(kind), Some(items)) if kind.ends_with("List") => {
                let list = ListType::of(head.api_version.as_deref(), kind);
                self.add_items(file, items.into_iter(), list, 1).map_err(at_line)?;
            }
            _ => self.add(file, sort(json, ListType::default()), ListType::default(), 0).map_err(at_line)?,
        }
        Ok(())
    }

    fn add_items(
        &mut self,
        file: &Name,
        items: impl Iterator<Item = Sorted>,
        list: ListType,
        depth: u32,
    ) -> Result<(), String> {
        for (index, item) in items.enumerate() {
            self.add(file, item, list, depth).map_err(|cause| format!("items[{index}]: {cause}"))?;
        }
        Ok(())
    }

    fn add(&mut self, file: &Name, object: Sorted, list: ListType, depth: u32) -> Result<(), String> {
        match object {
            Sorted::Read { kind, json, is_settled } => {
                self.objects.push(Object { file: file.clone(), kind, json, is_settled })
            }
            Sorted::Ignored(kind) => drop(self.ignored_kinds.insert(kind)),
            Sorted::MakesPods(name) => drop(self.pod_makers.insert(name)),
            Sorted::Nothing => {}
            Sorted::Unsorted(json) => self.add_unsorted(file, &json, list, depth)?,
        }
        Ok(())
    }

    /// A list, an item that was read before its list's `kind`, or something malformed.
    fn add_unsorted(&mut self, file: &Name, json: &str, list: ListType, depth: u32) -> Result<(), String> {
        let head = head_of(json)?;
        let name =
            head.kind.as_deref().or(list.item_kind).ok_or("it has no `kind`, and is not a list of `nodeGroups`")?;
        let api_version = head.api_version.as_deref().or(list.api_version);
        if name.ends_with("List") {
            if depth == MAX_LIST_DEPTH {
                return Err(format!("lists are nested more than {MAX_LIST_DEPTH} deep"));
            }
            let own = ListType::of(api_version, name);
            let items = head.items.iter().flatten().map(|item| sort(item.get(), own));
            return self.add_items(file, items, own, depth + 1);
        }
        match sort(json, list) {
            Sorted::Unsorted(_) => Err(format!("the {name} has no `apiVersion`")),
            object => self.add(file, object, list, depth),
        }
    }
}

pub(crate) fn has_manifest_extension(path: &Path) -> bool {
    path.extension().is_some_and(|own| EXTENSIONS.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

/// A bare array, as `jq .items` prints it, counts as a list.
fn head_of(json: &str) -> Result<Head<'_>, String> {
    if json.starts_with('[') {
        let items = Some(json::parse(json)?);
        return Ok(Head { api_version: None, kind: Some("List".to_owned()), items, node_groups: None, headroom: None });
    }
    json::parse(json)
}
