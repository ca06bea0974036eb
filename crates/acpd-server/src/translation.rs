//! Events, as a client is sent them that does not understand every form.

use acpd_bridge::{Event, kind};
use acpd_wire::plain::{Translation, Translator};
use acpd_wire::{Json, MAX_PAYLOAD_BYTES, shrink_json, update_kind};

/// What to send for an event.
pub(crate) enum Sent {
    Same,
    Plain { data: Json, extra: Option<String> },
    Nothing,
}

impl Sent {
    #[inline]
    pub fn of(event: &Event, translator: &mut Translator) -> Self {
        if event.kind == kind::UPDATE {
            Sent::of_update(&update_kind(event.data), event, translator)
        } else {
            Sent::Same
        }
    }

    #[inline]
    pub fn of_update(update_kind: &str, event: &Event, translator: &mut Translator) -> Self {
        let subagent = event.extra.and_then(|_| event.extra_fields().string("sessionId"));
        match translator.translate(update_kind, event.data, subagent.as_deref()) {
            Translation::Same => Sent::Same,
            Translation::Nothing => Sent::Nothing,
            Translation::Plain(update) => {
                let mut extra = event.extra_fields();
                if !translator.understood.subagents {
                    extra.remove("sessionId");
                }
                let data = shrink_json(update, MAX_PAYLOAD_BYTES);
                Sent::Plain { data, extra: (!extra.is_empty()).then(|| extra.to_string()) }
            }
        }
    }

    #[inline]
    pub fn for_event<'a>(&'a self, event: Event<'a>) -> Option<Event<'a>> {
        match self {
            Sent::Same => Some(event),
            Sent::Plain { data, extra } => Some(Event { data: data.text(), extra: extra.as_deref(), ..event }),
            Sent::Nothing => None,
        }
    }
}
