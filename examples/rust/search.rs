//! Stores a matrix, searches it, updates a row and searches again.

use tensord::{Client, Config, Result, Session, Tensor};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let session = Client::new(Config::from_env())?.open("").await?;
    session.upload("docs", &Tensor::new(&[1f32, 0., 0., 1., 0.6, 0.8], &[3, 2])?).await?;
    print_best_rows(&session, &[0., 1.]).await?;
    session.eval("docs[0] = row", &[("row", Tensor::new(&[0f32, 2.], &[2])?.into())]).await?;
    print_best_rows(&session, &[0., 1.]).await?;
    session.close().await
}

async fn print_best_rows(session: &Session, query: &[f32]) -> Result<()> {
    let query = Tensor::new(query, &[2])?;
    let results = session.eval("top_k(docs @ q, 2)", &[("q", query.into())]).await?;
    let rows = results[1].to_vec::<i64>()?;
    println!("best rows: {}, {}", rows[0], rows[1]);
    Ok(())
}
