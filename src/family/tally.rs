//! A request's parts to amounts of each feature.

use super::ledger::Ledger;
use super::setup::Setup;
use super::turns::Turns;
use super::{Amounts, Feature, Profile};
use crate::api::{Api, Part, Role, Sink, Unseen};
use crate::error::Result;
use crate::method::{Fleeting, Section, Tally, Totals};
use crate::source::Text;
use crate::text::Counter;

pub struct Framed<'a> {
    pub(super) profile: &'a Profile,
    pub(super) counter: Counter<'a>,
    pub(super) ledger: Ledger<'a>,
    pub(super) setup: Setup,
    pub(super) turns: Turns,
}

impl<'a> Framed<'a> {
    #[inline]
    pub fn new(profile: &'a Profile, api: Api, counter: Counter<'a>) -> Self {
        let ledger = Ledger::new(
            profile.weights[api as usize],
            counter.is_exact(),
            !profile.known,
        );
        Framed {
            profile,
            counter,
            ledger,
            setup: Setup::of(profile.rule.family),
            turns: Turns::default(),
        }
    }

    /// For the fit: has the amount of each feature noted in `amounts`.
    pub fn itemise(&mut self, amounts: &'a mut Amounts) {
        self.ledger.itemise(amounts);
    }

    /// For the fit: the tokens and the margin that come from media rules and allowances.
    pub fn allowances(&self) -> [u64; 2] {
        self.ledger.allowed
    }

    #[inline(always)]
    pub(super) fn text(&mut self, section: Section, feature: Feature, text: Text) -> Result<()> {
        self.ledger
            .text(section, feature, self.counter.units(text)?);
        Ok(())
    }
}

impl Sink for Framed<'_> {
    fn take(&mut self, part: &Part) -> Result<Option<&'static str>> {
        match *part {
            Part::Start => {
                self.ledger.frame(Feature::Request);
                return Ok(self.profile.unseen);
            }
            Part::Setting(setting) => self.setting(setting),
            Part::Choice(choice) => self.choose(choice)?,
            Part::Tools(tools) => return self.tools(tools),
            Part::Hosted(kind) => self.hosted(kind),
            Part::Loaded(tools) => return self.load(tools),
            Part::Format(format) => return self.format(format),
            Part::System(_) => self.begin(Role::System),
            Part::Message { role, .. } => self.begin(role),
            Part::Name(name) => {
                self.ledger.frame(Feature::Name);
                self.text(Section::Messages, Feature::Text, name)?;
            }
            Part::Text(text) => self.said(text)?,
            Part::Json(value) => self.json(value)?,
            Part::Document => self.ledger.frame(Feature::Document),
            Part::Call {
                name, arguments, ..
            } => self.call(name, arguments)?,
            Part::Result { name, .. } => self.result(name)?,
            Part::Reasoning(text) => self.thought(text)?,
            Part::Opaque(sealed) => self.sealed(sealed),
            Part::Unseen(Unseen::StoredReasoning) => self.stored_reasoning(),
            Part::Encrypted(chars) => self.encrypted(chars),
            Part::Media(item) => return Ok(self.media(&item)),
            Part::ToolList(_) | Part::Unseen(_) => {}
        }
        Ok(None)
    }
}

impl Tally for Framed<'_> {
    fn totals(&self) -> Totals {
        self.ledger.totals()
    }

    fn fleeting(&self) -> Fleeting {
        self.ledger.fleeting()
    }
}
