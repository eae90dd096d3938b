use std::sync::atomic::{AtomicU64, Ordering};

use crate::tensor::unchecked_strings;
use crate::v1::{self, operand::Source, scalar::Kind};
use crate::{Error, Op, Result, Row, Tensor};

/// An input of a step: a [stored](Value::stored) tensor, a parameter or a step's result in the
/// same program, or what `From` makes of a [`Tensor`], a number, a string, or a slice of [`Row`]s.
/// A number is weak: beside a tensor it takes that tensor's dtype.
#[derive(Clone, Debug)]
pub struct Value(Source);

impl Value {
    /// The tensor of this name in the session, as it is before the program's writes.
    pub fn stored(name: &str) -> Self {
        Self(Source::Stored(name.into()))
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self(Source::Literal(tensor.into()))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        unchecked_strings(&[text], vec![]).into()
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

macro_rules! sequences {
    ($($sequence:ty $(where $n:ident)?),*) => {$(
        impl<T: Row $(, const $n: usize)?> From<$sequence> for Value {
            fn from(rows: $sequence) -> Self {
                T::stack(&rows[..]).into()
            }
        }
    )*};
}
sequences!(&[T], Vec<T>, &Vec<T>, [T; N] where N, &[T; N] where N);

macro_rules! scalars {
    ($($number:ty => $kind:ident),*) => {$(
        impl From<$number> for Value {
            fn from(number: $number) -> Self {
                Self(Source::Scalar(v1::Scalar { kind: Some(Kind::$kind(number.into())) }))
            }
        }
    )*};
}
scalars!(bool => BoolValue, i32 => IntValue, i64 => IntValue, u64 => UintValue, f64 => FloatValue);

impl From<Value> for v1::Operand {
    fn from(value: Value) -> Self {
        Self { source: Some(value.0) }
    }
}

/// A constant for an op's parameter, such as the `k` of `TopK`.
impl From<i64> for v1::Integer {
    fn from(value: i64) -> Self {
        Self { source: Some(v1::integer::Source::Value(value)) }
    }
}

impl v1::Subscript {
    /// Selects one position of an axis.
    pub fn at(position: i64) -> Self {
        Self { kind: Some(v1::subscript::Kind::At(position.into())) }
    }
}

/// A list of steps, and what to do with their results. It reads one snapshot of a session and
/// commits all of its writes or none. The server checks it; nothing is computed here.
#[derive(Clone, Debug, Default)]
pub struct Program {
    body: v1::Program,
    parameters: Vec<v1::Declaration>,
    pub(crate) results: Vec<v1::Declaration>,
    /// What a request says besides its program.
    pub(crate) request: v1::ExecuteRequest,
}

impl Program {
    /// An empty program.
    pub fn new() -> Self {
        Self::default()
    }

    /// A program as text. A name in it is one of `inputs`, or else a stored tensor.
    pub fn from_text(source: &str, inputs: &[(&str, Value)]) -> Result<Self> {
        let mut body = v1::Program { source: source.into(), ..Default::default() };
        for (name, Value(value)) in inputs.iter().cloned() {
            match value {
                Source::Literal(tensor) => _ = body.inputs.insert(name.into(), tensor),
                Source::Scalar(number) => _ = body.scalars.insert(name.into(), number),
                Source::Stored(stored) => _ = body.aliases.insert(name.into(), stored),
                Source::Local(_) => {
                    return Err(Error::invalid(format!(
                        "the input {name:?} belongs to another program"
                    )));
                }
            }
        }
        Ok(Self { body, ..Self::default() })
    }

    /// Adds a step, and returns as many of its results as the pattern on the left takes:
    /// `let [best, ids] = program.apply(Op::TopK(top_k), [scores]);`
    pub fn apply<const N: usize>(
        &mut self,
        op: Op,
        inputs: impl IntoIterator<Item = Value>,
    ) -> [Value; N] {
        let results = self.push(op, inputs, N);
        std::array::from_fn(|position| results[position].clone())
    }

    /// Declares what a call must give, in a program for [`Session::define`](crate::Session::define).
    pub fn parameter(&mut self, name: &str) -> Value {
        self.parameters.push(v1::Declaration { name: name.into(), ..Default::default() });
        Value(Source::Local(name.into()))
    }

    /// Has a value sent back, under this name in the [`Results`](crate::Results).
    pub fn fetch(&mut self, name: &str, value: impl Into<Value>) {
        let local = self.local_name(value.into());
        self.body.fetch.push(local);
        self.results.push(v1::Declaration { name: name.into(), ..Default::default() });
    }

    /// Keeps a value in the session, replacing any tensor of that name.
    pub fn store(&mut self, name: &str, value: impl Into<Value>) {
        let local = self.local_name(value.into());
        self.body.store.push(v1::Store { name: name.into(), local });
    }

    /// Removes a stored tensor, which must exist.
    pub fn delete(&mut self, name: &str) {
        self.body.delete.push(name.into());
    }

    /// Keeps another program in the session, in the same commit as this one's stores.
    pub fn define(&mut self, name: &str, program: &Self) -> Result<()> {
        if program.request != Default::default() {
            return Err(Error::invalid(
                "a stored program cannot have preconditions or a request id, or change programs",
            ));
        }
        let Self { body, parameters, results, .. } = program.clone();
        let definition =
            Some(v1::Definition { body: Some(body), parameters, results, ..Default::default() });
        self.request.define.push(v1::NamedDefinition { name: name.into(), definition });
        Ok(())
    }

    /// Removes a stored program, which must exist, in the same commit.
    pub fn delete_program(&mut self, name: &str) {
        self.request.delete_programs.push(name.into());
    }

    /// Fails with `VERSION_CONFLICT` unless a stored tensor is at this version or, for 0, absent.
    pub fn require(&mut self, name: &str, version: u64) {
        self.request.preconditions.push(v1::Precondition { name: name.into(), version });
    }

    /// Makes the program take effect only once, however often it is executed.
    pub fn set_request_id(&mut self, id: &str) {
        self.request.request_id = id.into();
    }

    /// Adds a step, and returns its first `results`.
    pub(crate) fn push(
        &mut self,
        op: Op,
        inputs: impl IntoIterator<Item = Value>,
        results: usize,
    ) -> Vec<Value> {
        // Local names are unique in the process, so that the server refuses a value of another
        // program and never takes it for one of this program's.
        static LOCALS: AtomicU64 = AtomicU64::new(1);
        let name = |_| format!("%{}", LOCALS.fetch_add(1, Ordering::Relaxed));
        let names: Vec<_> = (0..results).map(name).collect();
        let (inputs, outputs) = (inputs.into_iter().map(Into::into).collect(), names.clone());
        self.body.steps.push(v1::Step { op: Some(op), inputs, outputs, ..Default::default() });
        names.into_iter().map(|name| Value(Source::Local(name))).collect()
    }

    pub(crate) fn to_request(&self) -> v1::ExecuteRequest {
        v1::ExecuteRequest { program: Some(self.body.clone()), ..self.request.clone() }
    }

    fn local_name(&mut self, value: Value) -> String {
        match value.0 {
            Source::Local(name) => name,
            _ => {
                let [same] = self.apply(Op::Index(v1::Index::default()), [value]);
                self.local_name(same)
            }
        }
    }
}
