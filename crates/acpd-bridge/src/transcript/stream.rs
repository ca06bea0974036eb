//! A document that is made from a history a piece at a time. Its readers share each piece. One that stalls gives its
//! piece up, and has it made again when it reads on.

use super::{Reading, Transcript};
use crate::budget::Backlog;
use crate::{Error, Result};
use acpd_wire::Chunks;
use futures_util::Stream;
use std::io;
use std::sync::Arc;

type Make<State> = dyn Fn(&Reading, &State) -> io::Result<(Chunks, Option<State>)> + Send + Sync;

struct Piece<State> {
    text: Chunks,
    next: Option<Arc<State>>,
}

/// One reader's place in a document.
struct Place<State> {
    transcript: Transcript,
    name: String,
    make: Arc<Make<State>>,
    number: u64,
    /// What the present piece is made from. It is `None` after the last.
    state: Option<Arc<State>>,
    /// The present piece has this size, and leads to this state.
    piece: Option<(Backlog, usize, Option<Arc<State>>)>,
}

impl Transcript {
    /// The text that `make` gives for `first`, and then for each state that it gives. `make` runs on another thread, and
    /// may be asked again. `name` tells the document from every other of this history, and readers that give the same
    /// name share the work. Nothing is read until the next slice is asked for.
    pub fn stream<State, F>(
        &self,
        name: String,
        first: State,
        make: F,
    ) -> impl Stream<Item = Result<String>> + use<State, F>
    where
        State: Send + Sync + 'static,
        F: Fn(&Reading, &State) -> io::Result<(Chunks, Option<State>)> + Send + Sync + 'static,
    {
        let (transcript, make, state) = (self.clone(), Arc::new(make), Some(Arc::new(first)));
        let place = Place { transcript, name, make, number: 0, state, piece: None };
        futures_util::stream::try_unfold(place, async |mut place| Ok(place.next().await?.map(|slice| (slice, place))))
    }
}

impl<State: Send + Sync + 'static> Place<State> {
    async fn next(&mut self) -> Result<Option<String>> {
        loop {
            if let Some(slice) = self.piece.as_mut().and_then(|(backlog, ..)| backlog.take()) {
                return Ok(Some(slice));
            }
            if let Some((.., next)) = self.piece.take_if(|(backlog, ..)| backlog.left() == 0) {
                (self.number, self.state) = (self.number + 1, next);
            }
            let (Some(state), make) = (self.state.clone(), self.make.clone()) else { return Ok(None) };
            let piece = self.transcript.share(format!("{} piece {}", self.name, self.number), move |reading| {
                let (mut text, next) = make(reading, &state)?;
                text.seal();
                Ok(Arc::new(Piece { text, next: next.map(Arc::new) }))
            });
            let piece = piece.await?;
            let (mut text, next) = (piece.text.clone(), piece.next.clone());
            let size = text.len();
            match &self.piece {
                Some((backlog, earlier, _)) if *earlier == size => text.skip(size - backlog.left()),
                Some(_) => return Err(Error::storage("the history changed while it was being read")),
                None => {}
            }
            self.piece = Some((self.transcript.log.budget().keep(text, true, Box::new(piece)), size, next));
        }
    }
}
