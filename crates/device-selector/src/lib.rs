//! The CEL expressions by which classes and claims select devices.
//!
//! The `cel` crate parses and evaluates them. This one adds what Kubernetes does: the variable `device`, quantities and
//! versions. There is no type check, so what the API server would refuse to store fails here when it is evaluated.

mod functions;
#[cfg(test)]
mod tests;
mod values;
mod variable;

use std::{
    sync::{Arc, LazyLock},
    thread,
};

use cel::{Context, DeclarationError, Env, RuntimeOptions, Value, extensions, parser::Expression};
use foldhash::HashMap;
use model::{Attribute, Device, Name, Quantity};
use variable::{Reads, ReadsSoFar};

/// The API server's limit.
const MAX_BYTES: usize = 10 << 10;
/// Evaluating recurses as deep as the expression is nested.
const MAX_DEPTH: u16 = 32;
/// The parser recurses through a whole chain such as `a + b + c` before it counts the depth.
const PARSER_STACK_BYTES: usize = 64 << 20;
/// For all the loops of one evaluation together.
const MAX_ITERATIONS: u64 = 10_000;
/// The longest list that `lists.range` makes, since that counts as no iteration.
const MAX_RANGE: usize = 1024;
const MAX_CAUSE_BYTES: usize = 200;

/// Whether a device is selected, or why that cannot be told.
pub type Verdict = Result<bool, Name>;

static ENVIRONMENT: LazyLock<Result<Arc<Env>, DeclarationError>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    env.add_extension(extensions::bindings)?;
    env.add_extension(extensions::strings)?;
    env.add_library(extensions::Lists::default().with_max_range_size(MAX_RANGE))?;
    env.add_extension(extensions::sets)?;
    env.add_extension(extensions::two_var_comprehensions)?;
    env.add_extension(extensions::network)?;
    env.add_extension(functions::declare)?;
    Ok(Arc::new(env))
});

/// One expression, compiled.
pub struct DeviceSelector<'a> {
    compiled: Result<(Expression, Arc<Env>), Name>,
    /// All that any evaluation has read. Devices that agree in this get the same verdict, whatever their serial numbers.
    reads: Reads,
    verdicts: HashMap<Likeness<'a>, Verdict>,
    evaluations: usize,
}

#[derive(PartialEq, Eq, Hash)]
struct Likeness<'a> {
    driver: &'a str,
    is_shareable: bool,
    attributes: Vec<(&'a Name, &'a Attribute)>,
    capacity: Vec<(&'a Name, Quantity)>,
}

impl<'a> DeviceSelector<'a> {
    /// An expression that does not compile fails for every device.
    pub fn new(expression: &str) -> Self {
        Self { compiled: compile(expression), reads: Reads::default(), verdicts: HashMap::default(), evaluations: 0 }
    }

    /// Like [`Self::evaluate`], but only once for devices that the expression cannot tell apart.
    pub fn selects(&mut self, driver: &'a str, device: &'a Device) -> Verdict {
        if let Some(verdict) = self.verdicts.get(&self.likeness(driver, device)) {
            return verdict.clone();
        }
        self.evaluations += 1;
        let reads = ReadsSoFar::from(self.reads.clone());
        let verdict = self.run(driver, device, &reads);
        let reads = reads.into_reads();
        if reads != self.reads {
            self.reads = reads;
            self.verdicts.clear();
        }
        self.verdicts.insert(self.likeness(driver, device), verdict.clone());
        verdict
    }

    /// How often [`Self::selects`] has found no verdict to go by.
    pub fn evaluations(&self) -> usize {
        self.evaluations
    }

    pub fn evaluate(&self, driver: &str, device: &Device) -> Verdict {
        self.run(driver, device, &ReadsSoFar::default())
    }

    fn likeness(&self, driver: &'a str, device: &'a Device) -> Likeness<'a> {
        let capacity = device.capacity.iter().filter(|(name, _)| self.reads.has(name));
        Likeness {
            driver,
            is_shareable: device.is_shareable,
            attributes: device.attributes.iter().filter(|(name, _)| self.reads.has(name)).collect(),
            capacity: capacity.map(|(name, capacity)| (name, capacity.value)).collect(),
        }
    }

    fn run(&self, driver: &str, device: &Device, reads: &ReadsSoFar) -> Verdict {
        let (expression, env) = self.compiled.as_ref().map_err(Name::clone)?;
        let mut context = Context::with_env(env.clone());
        context.add_variable_as_val("device", variable::device(driver, device, reads));
        match context.resolve(expression).map_err(cause)? {
            Value::Bool(is_selected) => Ok(is_selected),
            _ => Err("the result is not true or false".into()),
        }
    }
}

fn compile(expression: &str) -> Result<(Expression, Arc<Env>), Name> {
    if expression.len() > MAX_BYTES {
        return Err("it is longer than 10 KiB".into());
    }
    if expression.trim().is_empty() {
        return Err("it has no CEL expression".into());
    }
    let env = ENVIRONMENT.as_ref().map_err(cause)?;
    let parse = || env.parser().max_recursion_depth(MAX_DEPTH).parse(expression).map_err(cause);
    let parsed = thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, parse).map_err(cause)?;
        parser.join().map_err(|_| Name::from("the parser has failed on it"))?
    });
    Ok((parsed?, env.clone()))
}

/// The error's first line, cut short.
fn cause(error: impl ToString) -> Name {
    let text = error.to_string();
    let line = text.lines().next().unwrap_or_default();
    line[..line.floor_char_boundary(MAX_CAUSE_BYTES)].into()
}
