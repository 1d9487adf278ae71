//! Reading the cluster once.

use std::collections::BTreeSet;

use model::Kind;

use crate::{Client, Error, Selection, list::Freshness};

const OBJECTS_PER_REPORT: usize = 500;

/// How far [`Client::read_cluster`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadProgress {
    /// The kind being read.
    pub kind: Kind,
    /// Of all kinds so far.
    pub objects: usize,
}

impl Client {
    /// Calls `visit` with the JSON of every object that decisions read. The JSON may lack `kind` and `apiVersion`.
    /// Needs only `list`. Returns the optional kinds that the role may not read.
    pub async fn read_cluster(
        &self,
        selection: impl Into<Selection>,
        mut visit: impl FnMut(Kind, &str),
        mut progress: impl FnMut(ReadProgress),
    ) -> Result<BTreeSet<Kind>, Error> {
        let mut forbidden = BTreeSet::new();
        let mut objects = 0;
        let selection = selection.into();
        for mut source in selection.sources() {
            let kind = source.kind;
            progress(ReadProgress { kind, objects });
            let mut visit = |json: &str| {
                visit(kind, json);
                objects += 1;
                if objects % OBJECTS_PER_REPORT == 0 {
                    progress(ReadProgress { kind, objects });
                }
            };
            let mut outcome = source.list(self, Freshness::Latest, &mut visit).await.map(drop);
            if kind == Kind::ConfigMap && outcome.as_ref().is_err_and(Error::is_forbidden) {
                outcome = source.get_priorities(self).await.map(|found| {
                    if let Some(json) = found {
                        visit(&json);
                    }
                });
            }
            match outcome {
                Err(error) if error.is_forbidden() && kind.is_optional() => {
                    forbidden.insert(kind);
                }
                Err(error) if !source.is_unserved(&error) => return Err(source.explain("list", error)),
                _ => {}
            }
        }
        Ok(forbidden)
    }
}
