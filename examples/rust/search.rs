//! Stores a matrix, searches it, updates a row and searches again.

use tensord::{Client, Config, Op, Program, Result, Session, Tensor, Value, v1};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let session = Client::new(Config::from_env())?.open("").await?;
    session.upload("docs", &Tensor::new(&[1f32, 0., 0., 1., 0.6, 0.8], &[3, 2])?).await?;
    print_best_rows(&session, &[0., 1.]).await?;

    let mut update = Program::new();
    let subscripts = vec![v1::Subscript::at(0)];
    let write = Op::Write(v1::Write { subscripts, ..Default::default() });
    let row = Tensor::new(&[0f32, 2.], &[2])?;
    let [docs] = update.apply(write, [Value::stored("docs"), row.into()]);
    update.store("docs", docs);
    session.execute(&update).await?;
    print_best_rows(&session, &[0., 1.]).await?;
    session.close().await
}

async fn print_best_rows(session: &Session, query: &[f32]) -> Result<()> {
    let mut search = Program::new();
    let inputs = [Value::stored("docs"), Tensor::new(query, &[2])?.into()];
    let [scores] = search.apply(Op::Matmul(Default::default()), inputs);
    let top_two = Op::TopK(v1::TopK { k: Some(2.into()), ..Default::default() });
    let [_, rows] = search.apply(top_two, [scores]);
    search.fetch("rows", rows);
    let rows = session.execute(&search).await?.tensors["rows"].to_vec::<i64>()?;
    println!("best rows: {}, {}", rows[0], rows[1]);
    Ok(())
}
