//! Serves the commands of ../runner.py with the Rust client.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use prost::Message;
use tensord::v1::{self, elementwise::Function};
use tensord::{Client, Complex, Config, Dtype, Element, Program, Result, Session, Tensor, Value};
use tensord::{Filter, Metric, Rows, Scan, Search};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut session = None;
    // Blocking this thread would stop the task that renews the lease.
    while let Some(line) = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await.unwrap()
    {
        let line = line.unwrap();
        let outcome = match line.split('\t').collect::<Vec<_>>()[..] {
            ["open", name] => open(name, false, &mut session).await,
            ["open", name, "in_memory"] => open(name, true, &mut session).await,
            ["drop", name] => delete(name).await,
            ref words => run(session.as_ref().unwrap(), words).await,
        };
        match outcome {
            Ok(line) => println!("{line}"),
            Err(e) => {
                let place = e.detail("line").zip(e.detail("column"));
                let place = place.map(|(l, c)| format!(" at {l}:{c}")).unwrap_or_default();
                println!("error\t{}\t{}\t{:?}{place}", e.code() as i32, e.reason(), e.message());
            }
        }
    }
}

fn connect() -> Result<Client> {
    let mut config = Config::from_env();
    config.interceptor = Some(Arc::new(|mut request| {
        request.metadata_mut().insert("x-runner", "yes".parse().unwrap());
        Ok(request)
    }));
    Client::new(config)
}

async fn open(name: &str, in_memory: bool, session: &mut Option<Session>) -> Result<String> {
    let request = v1::OpenSessionRequest { name: name.into(), in_memory, ..Default::default() };
    *session = Some(connect()?.open_with(request).await?);
    Ok("ok\t".into())
}

async fn delete(name: &str) -> Result<String> {
    let client = connect()?;
    let request = || v1::DeleteSessionRequest { name: name.into(), tenant: None };
    client.invoke(|mut stub| async move { stub.delete_session(request()).await }).await?;
    Ok("ok\t".into())
}

async fn run(session: &Session, words: &[&str]) -> Result<String> {
    let mut program = Program::new();
    let mut answer = String::new();
    match *words {
        ["close"] => session.close().await?,
        ["upload", name, tensor] => {
            answer = session.upload(name, &load(tensor)).await?.version.to_string();
        }
        ["append", name, rows] => {
            answer = session.append(name, &load(rows)).await?.version.to_string();
        }
        ["delete", name] => session.delete(&[name]).await?,
        ["list", prefix] => {
            let tensors = session.list(prefix).await?;
            answer = tensors.into_iter().map(|info| info.name).collect::<Vec<_>>().join(" ");
        }
        ["eval", source, ref inputs @ ..] => {
            let results = session.eval(source, &named(inputs)).await?.ordered;
            results.last().inspect(|(_, tensor)| save(tensor));
            answer = results.into_iter().map(|(name, _)| name).collect::<Vec<_>>().join("|");
        }
        ["download", name] => save(&session.download(name).await?),
        ["numbers", name] => answer = native(&session.download(name).await?, true).1,
        ["version", name] => answer = session.info(name).await?.version.to_string(),
        ["wait", name, newer_than, seconds] => {
            let limit = Duration::from_secs_f64(seconds.parse().unwrap());
            match tokio::time::timeout(limit, session.wait(name, newer_than.parse().unwrap())).await
            {
                Ok(info) => answer = info?.version.to_string(),
                Err(elapsed) => return Ok(format!("error\t4\tDEADLINE_EXCEEDED\t{elapsed}")),
            }
        }
        ["fetch", x] => {
            program.fetch("y", operand(x));
            save(&session.execute(&program).await?.tensors["y"]);
        }
        ["compute", function, x1, x2] => {
            let function =
                Function::from_str_name(&format!("FUNCTION_{}", function.to_uppercase()));
            let [y] = program.apply(op(function.unwrap()), [operand(x1), operand(x2)]);
            program.fetch("y", y);
            save(&session.execute(&program).await?.tensors["y"]);
        }
        ["rename", from, to] => {
            program.store(to, Value::stored(from));
            program.delete(from);
            program.require(to, 0);
            session.execute(&program).await?;
        }
        ["increment", name, count, id, large] => {
            let (fetch, increment) = (["fetch", large], ["increment", name, count, id]);
            tokio::try_join!(spawnable(session, &fetch), spawnable(session, &increment))?;
        }
        ["increment", name, count, id] => {
            let [sum] = program.apply(op(Function::Add), [Value::stored(name), 1.into()]);
            program.store(name, sum);
            program.set_request_id(id);
            let mut tasks = tokio::task::JoinSet::new();
            for _ in 0..count.parse().unwrap() {
                let (session, program) = (session.clone(), program.clone());
                tasks.spawn(async move { session.execute(&program).await });
            }
            tasks.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
        }
        ["define", name] => session.define(name, &scale()).await?,
        ["define", name, signature, source] => session.define_text(name, signature, source).await?,
        ["deploy", name, old, factor] => {
            program.define(name, &scale())?;
            program.delete_program(old);
            program.store("factor", operand(factor));
            session.execute(&program).await?;
        }
        ["called", name, x] => {
            answer = session.call(name, &[("x", operand(x))]).await?.called[name].to_string();
        }
        ["call", name, x] => save(&session.call(name, &[("x", operand(x))]).await?.tensors["y"]),
        ["table", name, ref command @ ..] => answer = on_table(session, name, command).await?,
        _ => panic!("{words:?}"),
    }
    Ok(format!("ok\t{answer}"))
}

async fn on_table(session: &Session, name: &str, words: &[&str]) -> Result<String> {
    let table = session.table(name);
    let mut number = None;
    match *words {
        ["upsert", keys, ref columns @ ..] => {
            number = Some(table.upsert(operand(keys), &named(columns)).await?);
        }
        ["delete", keys] => number = Some(table.delete(operand(keys)).await?),
        ["delete_where", ref rest @ ..] => number = Some(table.delete_where(filter(rest)).await?),
        ["count", ""] => number = Some(table.count().await?),
        ["count", ref rest @ ..] => number = Some(table.count_where(filter(rest)).await?),
        ["get", keys, ""] => save_rows(0, table.get(operand(keys)).await?),
        ["get", keys, columns] => {
            save_rows(0, table.get_columns(operand(keys), &names(columns)).await?);
        }
        ["scan", "", ref rest @ ..] => save_rows(0, table.scan(scan(rest)).await?),
        ["scan", after, ref rest @ ..] => {
            save_rows(0, table.scan(scan(rest).after(operand(after))).await?);
        }
        ["pages", ref rest @ ..] => {
            let (mut pages, mut numbers) = (table.pages(scan(rest)), 0..);
            while let Some(rows) = pages.next_page().await? {
                save_rows(numbers.next().unwrap(), rows);
            }
        }
        ["search", column, query, k, metric, columns, ref rest @ ..] => {
            let search = Search::new(column, operand(query))
                .k(k.parse().unwrap())
                .metric(
                    Metric::from_str_name(&format!("METRIC_{}", metric.to_uppercase())).unwrap(),
                )
                .columns(&names(columns))
                .filter(filter(rest));
            save_rows(0, table.search(search).await?);
        }
        ["set_column", column, values] => table.set_column(column, operand(values)).await?,
        ["fill_column", column, row] => table.fill_column(column, operand(row)).await?,
        ["drop_column", column] => table.drop_column(column).await?,
        ["drop"] => table.drop_table().await?,
        ["replace", keys, column, value, old, log] => {
            let mut program = Program::new();
            program.table(name).upsert(operand(keys), &[(column, operand(value))]);
            program.table(name).delete(operand(old));
            program.store(log, operand(value));
            program.require(log, 0);
            session.execute(&program).await?;
        }
        _ => panic!("{words:?}"),
    }
    Ok(number.map(|number| number.to_string()).unwrap_or_default())
}

fn scan(words: &[&str]) -> Scan {
    let scan = Scan::new().limit(words[0].parse().unwrap()).filter(filter(&words[2..]));
    if words[1].is_empty() { scan } else { scan.columns(&names(words[1])) }
}

fn filter(words: &[&str]) -> Filter {
    named(&words[1..]).into_iter().fold(words[0].into(), |all, (name, value)| all.with(name, value))
}

fn names(word: &str) -> Vec<&str> {
    word.split_terminator(',').collect()
}

fn named<'a>(pairs: &[&'a str]) -> Vec<(&'a str, Value)> {
    pairs.chunks(2).map(|pair| (pair[0], operand(pair[1]))).collect()
}

fn save_rows(page: usize, rows: Rows) {
    let others = [("key", Some(rows.keys)), ("found", rows.found), ("score", rows.scores)];
    let others = others.into_iter().filter_map(|(name, part)| Some((name.into(), part?)));
    for (name, part) in rows.columns.into_iter().chain(others) {
        write(&format!("rows.{page}.{name}.pb"), &part);
    }
}

/// Compiles only while every call can be spawned on a runtime of several threads.
fn spawnable<'a>(
    session: &'a Session,
    words: &'a [&str],
) -> Pin<Box<dyn Future<Output = Result<String>> + Send + 'a>> {
    fn _open(client: &Client) -> impl Send {
        client.open("")
    }
    Box::pin(run(session, words))
}

fn op(function: Function) -> tensord::Op {
    tensord::Op::Elementwise(v1::Elementwise { function: function.into() })
}

fn scale() -> Program {
    let mut program = Program::new();
    let x = program.parameter("x");
    let [y] = program.apply(op(Function::Multiply), [x, Value::stored("factor")]);
    program.fetch("y", y);
    program
}

fn operand(word: &str) -> Value {
    match word.split_once(':').unwrap() {
        ("stored", name) => Value::stored(name),
        ("bool", text) => (text == "true").into(),
        ("int", text) => text.parse::<i64>().unwrap().into(),
        ("uint", text) => text.parse::<u64>().unwrap().into(),
        ("float", text) => text.parse::<f64>().unwrap().into(),
        ("string", text) => text.into(),
        ("malformed", _) => {
            Tensor::from_bytes(Dtype::String, &[], vec![1, 0, 0, 0, 0xff]).unwrap().into()
        }
        _ => load(word).into(),
    }
}

fn load(word: &str) -> Tensor {
    let bytes = fs::read(word.strip_prefix("tensor:").unwrap()).unwrap();
    native(&v1::Tensor::decode(&bytes[..]).unwrap().try_into().unwrap(), false).0
}

fn save(tensor: &Tensor) {
    write("result.pb", tensor);
}

fn write(file: &str, tensor: &Tensor) {
    fs::write(file, v1::Tensor::from(native(tensor, false).0).encode_to_vec()).unwrap();
}

/// Rebuilds a tensor from a `Vec` of its elements and, if asked, gives those as text.
fn native(tensor: &Tensor, as_text: bool) -> (Tensor, String) {
    fn through<T: Element>(
        tensor: &Tensor,
        as_text: bool,
        show: fn(T) -> String,
    ) -> (Tensor, String) {
        let elements = tensor.to_vec::<T>().unwrap();
        let numbers: Vec<_> = elements.iter().take_while(|_| as_text).map(|x| show(*x)).collect();
        (Tensor::new(&elements, tensor.shape()).unwrap(), numbers.join(" "))
    }
    fn real(x: impl Into<f64>) -> String {
        format!("{:e}", x.into())
    }
    fn complex<T: Into<f64>>(x: Complex<T>) -> String {
        format!("{} {}", real(x.re), real(x.im))
    }
    match tensor.dtype() {
        Dtype::Bool => through(tensor, as_text, |x: bool| x.to_string()),
        Dtype::U8 => through(tensor, as_text, |x: u8| x.to_string()),
        Dtype::U16 => through(tensor, as_text, |x: u16| x.to_string()),
        Dtype::U32 => through(tensor, as_text, |x: u32| x.to_string()),
        Dtype::U64 => through(tensor, as_text, |x: u64| x.to_string()),
        Dtype::I8 => through(tensor, as_text, |x: i8| x.to_string()),
        Dtype::I16 => through(tensor, as_text, |x: i16| x.to_string()),
        Dtype::I32 => through(tensor, as_text, |x: i32| x.to_string()),
        Dtype::I64 => through(tensor, as_text, |x: i64| x.to_string()),
        Dtype::F16 => through::<tensord::f16>(tensor, as_text, real),
        Dtype::Bf16 => through::<tensord::bf16>(tensor, as_text, real),
        Dtype::F32 => through::<f32>(tensor, as_text, real),
        Dtype::F64 => through::<f64>(tensor, as_text, real),
        Dtype::C64 => through(tensor, as_text, complex::<f32>),
        Dtype::C128 => through(tensor, as_text, complex::<f64>),
        Dtype::String => {
            let texts = tensor.to_strings().unwrap();
            (Tensor::from_strings(&texts, tensor.shape()).unwrap(), String::new())
        }
        Dtype::Unspecified => unreachable!(),
    }
}
