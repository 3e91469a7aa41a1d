//! The step that removes the oldest rounds.

use super::replay::Outcome;
use super::rounds::Rounds;
use super::seams::{Piece, Seams};
use super::{Action, Edit, Plan, Trimmer};
use crate::outline::{Block, BlockKind, MessageKind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Stays,
    /// The user's words in it stay. Its results go with their calls.
    LosesResults,
    Goes,
}

impl Fate {
    pub fn keeps(self, block: &Block) -> bool {
        self == Fate::Stays || (self == Fate::LosesResults && block.kind != BlockKind::Result)
    }
}

/// What becomes of each message.
pub fn fates(trimmer: &Trimmer, rounds: &Rounds, outcome: &Outcome) -> Vec<Fate> {
    let mut fates = vec![Fate::Stays; rounds.pinned.len()];
    for (number, round) in rounds.all[..outcome.marks.dropped].iter().enumerate() {
        if !outcome.carried.rounds.contains(&Some(number)) {
            for index in round
                .messages
                .clone()
                .filter(|&index| !rounds.pinned[index])
            {
                fates[index] = Fate::Goes;
            }
        }
    }
    for index in outcome.carried.messages.into_iter().flatten() {
        fates[index] = match trimmer.outline.messages[index].kind {
            MessageKind::Result => Fate::LosesResults,
            _ => Fate::Stays,
        };
    }
    fates
}

/// Adds the dropped messages to `plan`, which has the edits of the other steps.
pub fn edit<'a>(trimmer: &Trimmer<'a>, fates: &[Fate], plan: &mut Plan<'a>) {
    let outline = trimmer.outline;
    let dropped = |place, saved| Edit {
        place,
        action: Action::Dropped,
        saved,
        changes: Vec::new(),
    };
    let mut kept = Vec::with_capacity(fates.len());
    let mut summary = trimmer.summary;
    for (index, (message, &fate)) in outline.messages.iter().zip(fates).enumerate() {
        let blocks = outline.blocks_of(message);
        if fate == Fate::Goes {
            plan.edits
                .push(dropped(message.place, outline.cost_of(message)));
            plan.dropped.push(index);
            kept.extend(summary.take().map(Piece::Summary));
            continue;
        }
        let lost = blocks.iter().filter(|block| !fate.keeps(block));
        plan.edits
            .extend(lost.map(|block| dropped(block.place, block.now())));
        kept.push(Piece::Message(index));
    }
    if !plan.dropped.is_empty() {
        let seams = Seams { trimmer, fates };
        if trimmer.history.system_precedes_reply {
            kept = seams.with_system_before_replies(kept);
        }
        plan.messages = Some(seams.joined(&kept, &mut plan.repairs));
    }
}
