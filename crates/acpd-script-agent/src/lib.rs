//! An ACP v1 agent with no model behind it: the text of a prompt says what to do.
