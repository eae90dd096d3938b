//! Sends the rows that are too large for a request ahead of it, under `$` names.

use tokio::sync::oneshot;
use uuid::Uuid;

use crate::lease::MAX_REOPENS;
use crate::session::{CHUNK_BYTES, execute};
use crate::v1::{ExecuteRequest as Request, ExecuteResponse as Reply, operand::Source};
use crate::{Error, Op, Result, Session, Tensor};

impl Session {
    pub(crate) async fn stage_and_execute(&self, mut request: Request) -> Result<Reply> {
        let staged = stage(&mut request)?;
        if staged.is_empty() {
            return self.write(request, execute).await;
        }
        let own_id = request.request_id.is_empty();
        if own_id {
            request.request_id = Uuid::new_v4().to_string();
        }
        request.release = staged.iter().map(|(name, _)| name.clone()).collect();
        let answered = self.release_unless_answered(request.release.clone());
        // A `$` name goes with its handle. A commit that misses it has not happened before.
        let missed =
            |error: &Error| staged.iter().any(|(name, _)| error.detail("name") == Some(name));
        let mut tries = 1..MAX_REOPENS;
        let mut reply = loop {
            for (name, rows) in &staged {
                self.upload(name, rows).await?;
            }
            match self.write(request.clone(), execute).await {
                Err(error) if missed(&error) && tries.next().is_some() => {}
                outcome => break outcome?,
            }
        };
        _ = answered.send(());
        reply.already_applied &= !own_id;
        Ok(reply)
    }

    /// The rows may arrive without the program that frees them, as when its future is dropped.
    fn release_unless_answered(&self, release: Vec<String>) -> oneshot::Sender<()> {
        let (session, (answered, answer)) = (self.clone(), oneshot::channel());
        tokio::spawn(async move {
            if answer.await.is_err() {
                let _ = session.write(Request { release, ..Default::default() }, execute).await;
            }
        });
        answered
    }
}

/// Leaves each append and each table step one chunk of literals. It gives the others `$` names,
/// and returns them.
fn stage(request: &mut Request) -> Result<Vec<(String, Tensor)>> {
    let mut staged = Vec::new();
    let steps = request.program.iter_mut().flat_map(|program| &mut program.steps);
    for step in steps.filter(|step| matches!(step.op, Some(Op::Append(_) | Op::Table(_)))) {
        let mut room = CHUNK_BYTES;
        for input in &mut step.inputs {
            match &input.source {
                Some(Source::Literal(rows)) if rows.data.len() <= room => room -= rows.data.len(),
                Some(Source::Literal(rows)) => {
                    let name = format!("${}", Uuid::new_v4());
                    staged.push((name.clone(), rows.clone().try_into()?));
                    input.source = Some(Source::Stored(name));
                }
                _ => {}
            }
        }
    }
    Ok(staged)
}
