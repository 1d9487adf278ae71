//! Finds out what a group launches, from whichever sources the IAM policy allows.

mod instance_types;
mod launch;
mod lookups;
mod requirements;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

pub use instance_types::{Accelerator, InstanceType, TABLE};
pub use launch::{Image, LaunchData};
pub use lookups::Lookups;
use model::well_known::INSTANCE_TYPE;
use provider::{Error, ErrorKind, Result, support::Warnings};
use scaling_group::{Record, tags};

use crate::api::{Client, Request, is_forbidden};

/// Long enough for the rate limit to pass the first lookups of 200 groups.
const PATIENCE: Duration = Duration::from_secs(30);
/// For what its owner may edit: a node group, or which version of a template is the latest.
const MINUTES: Duration = Duration::from_secs(10 * 60);
/// For what cannot change under its name.
const HOURS: Duration = Duration::from_secs(12 * 3600);

/// All that is known of a group's next machine. What could not be read has its default.
#[derive(Default)]
pub struct Blueprint {
    /// The types that AWS may pick, the preferred one first. Empty if only tags give the size.
    pub types: Vec<InstanceType>,
    /// The group gives attributes in place of names, so no one type is expected.
    pub by_attributes: bool,
    pub launch: LaunchData,
    pub image: Option<Image>,
    /// EKS's description, for a managed node group.
    pub node_group: Record,
}

pub struct Catalog {
    client: Arc<Client>,
    launches: Lookups<LaunchData>,
    images: Lookups<Image>,
    node_groups: Lookups<Record>,
    types: Lookups<InstanceType>,
    warnings: Warnings,
}

impl Catalog {
    pub fn new(client: Arc<Client>) -> Self {
        Self {
            client,
            launches: Lookups::new(PATIENCE),
            images: Lookups::new(PATIENCE),
            node_groups: Lookups::new(PATIENCE),
            types: Lookups::new(PATIENCE),
            warnings: Warnings::default(),
        }
    }

    pub async fn blueprint(&self, group: &Record) -> Result<Blueprint> {
        let name = group.required("AutoScalingGroupName")?;
        let tags = tags::of(group);
        let (launch, node_group) = tokio::join!(self.launch_data(group), self.node_group(&tags));
        let launch_error = launch.as_ref().err().cloned();
        let mut blueprint = Blueprint {
            launch: self.optional(&name, "cannot read what it launches from", launch)?,
            node_group: self.optional(&name, "cannot read its EKS node group", node_group)?,
            ..Blueprint::default()
        };
        if let Some(id) = blueprint.launch.image_id.as_ref().filter(|id| id.starts_with("ami-")) {
            blueprint.image = self.optional(&name, "cannot read its image", self.image(id).await.map(Some))?;
        }
        self.add_types(group, &tags, &mut blueprint).await?;

        let is_tagged = |resource| tags.contains_key(&format!("{}resources/{resource}", tags::PREFIX));
        if blueprint.types.is_empty() && !(is_tagged("cpu") && is_tagged("memory")) {
            let cause = launch_error.map_or_else(|| "no known type fits it".to_owned(), |error| error.message);
            let tag = format!("{}label/{INSTANCE_TYPE}", tags::PREFIX);
            return Err(Error::other(format!(
                "its instance type is not known, which the tag {tag} would give: {cause}"
            )));
        }
        Ok(blueprint)
    }

    /// Does without a source that fails. One that is merely late fails the blueprint, as a template that changed
    /// when it came would make the planner forget what the group's nodes have shown.
    fn optional<T: Default>(&self, group: &str, problem: &str, answer: Result<T>) -> Result<T> {
        match answer {
            Err(error) if error.kind != ErrorKind::Throttled => {
                // The client warns of a missing permission, once for all groups.
                if !is_forbidden(&error) {
                    self.warnings.warn(group, problem, error);
                }
                Ok(T::default())
            }
            answer => answer,
        }
    }

    async fn add_types(
        &self,
        group: &Record,
        tags: &BTreeMap<String, String>,
        blueprint: &mut Blueprint,
    ) -> Result<()> {
        let overrides = group.child("MixedInstancesPolicy").child("LaunchTemplate").children("Overrides");
        let mut names: Vec<_> = overrides.iter().filter_map(|one| one.text("InstanceType")).collect();
        let mut attributes: Vec<_> = overrides.iter().map(|one| one.child("InstanceRequirements")).collect();
        attributes.retain(|found| found.0.is_object());
        if names.is_empty() && attributes.is_empty() {
            names.extend(blueprint.launch.instance_type.clone());
            attributes.extend(blueprint.launch.requirements.clone());
        }

        if !attributes.is_empty() {
            blueprint.by_attributes = true;
            blueprint.types = attributes.iter().flat_map(requirements::matching).collect();
            // AWS picks among the types that can run the image. Without one, x86 is the likelier.
            let has_x86 = blueprint.types.iter().any(|candidate| !candidate.is_arm);
            let tagged_arm =
                tags.get(&format!("{}label/kubernetes.io/arch", tags::PREFIX)).is_some_and(|a| a == "arm64");
            let is_arm = blueprint.image.as_ref().map_or(tagged_arm || !has_x86, |image| image.is_arm);
            blueprint.types.retain(|candidate| candidate.is_arm == is_arm);
            return Ok(());
        }
        if names.is_empty() {
            names = blueprint.node_group.texts("instanceTypes");
        }
        if names.is_empty() {
            names.extend(tags.get(&format!("{}label/{INSTANCE_TYPE}", tags::PREFIX)).cloned());
        }
        if names.is_empty() {
            names.extend(type_of_members(group));
        }

        let mut unknown = None;
        for name in &names {
            match self.instance_type(name).await {
                Ok(found) => blueprint.types.push(found),
                Err(error) if error.kind == ErrorKind::Throttled => return Err(error),
                Err(error) => unknown = Some(error.context(format_args!("the built-in table lacks {name}"))),
            }
        }
        match unknown {
            Some(error) => self.optional(&group.required("AutoScalingGroupName")?, "leaving a type out", Err(error)),
            None => Ok(()),
        }
    }

    async fn launch_data(&self, group: &Record) -> Result<LaunchData> {
        let client = self.client.clone();
        if let Some(name) = group.text("LaunchConfigurationName") {
            let key = format!("the launch configuration {name}");
            let fetch = || async move { LaunchData::of_configuration(&client, &name).await };
            return self.launches.get(&key, HOURS, fetch).await;
        }
        let mut reference = group.child("LaunchTemplate");
        if !reference.0.is_object() {
            reference =
                group.child("MixedInstancesPolicy").child("LaunchTemplate").child("LaunchTemplateSpecification");
        }
        let name = reference.text("LaunchTemplateId").or_else(|| reference.text("LaunchTemplateName"));
        let name = name.ok_or_else(|| Error::other("it has neither a launch template nor a launch configuration"))?;
        let version = launch::version(&reference);
        let lifetime = if version.starts_with('$') { MINUTES } else { HOURS };
        let fetch = || async move { LaunchData::of_template(&client, &reference).await };
        self.launches.get(&format!("version {version} of the launch template {name}"), lifetime, fetch).await
    }

    async fn node_group(&self, tags: &BTreeMap<String, String>) -> Result<Record> {
        let (Some(cluster), Some(name)) = (tags.get("eks:cluster-name"), tags.get("eks:nodegroup-name")) else {
            return Ok(Record::default());
        };
        let client = self.client.clone();
        let request = Request::eks("DescribeNodegroup", &["clusters", cluster, "node-groups", name]);
        let fetch = || async move { Ok(client.read(&request).await?.take("nodegroup")) };
        self.node_groups.get(&format!("the node group {cluster}/{name}"), MINUTES, fetch).await
    }

    async fn image(&self, id: &str) -> Result<Image> {
        let client = self.client.clone();
        let own_id = id.to_owned();
        self.images.get(id, HOURS, || async move { Image::describe(&client, &own_id).await }).await
    }

    /// A type's size never changes, so the table is as good as the API for those that it has.
    async fn instance_type(&self, name: &str) -> Result<InstanceType> {
        if let Some(known) = instance_types::TABLE.get(name) {
            return Ok(known.clone());
        }
        let client = self.client.clone();
        let own_name = name.to_owned();
        self.types.get(name, HOURS, || async move { InstanceType::describe(&client, &own_name).await }).await
    }
}

/// The type that all the group's machines have, if they agree.
fn type_of_members(group: &Record) -> Option<String> {
    let members = group.children("Instances");
    let mut types: BTreeSet<_> = members.iter().filter_map(|member| member.text("InstanceType")).collect();
    if types.len() == 1 { types.pop_first() } else { None }
}
