//! Completes the OpenAPI document that the handlers generate with what all routes share.

use super::input::CLIENT_ID;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use utoipa::IntoResponses;
use utoipa::openapi::{OpenApi, RefOr, Response};

/// The replies of a route that waits for the agent.
pub(super) struct AgentFailures;

impl IntoResponses for AgentFailures {
    fn responses() -> BTreeMap<String, RefOr<Response>> {
        ["500", "501", "502", "504"].map(|status| (status.into(), Response::new("").into())).into()
    }
}

const FAULTS: &[(&str, &str)] = &[
    ("400", "A field, a header or the client id is wrong"),
    ("401", "The token is missing or wrong"),
    ("403", "The token's role, the permission policy or a setting forbids it"),
    ("404", "There is no such thing"),
    ("408", "The body stopped coming"),
    ("409", "The id is taken"),
    ("413", "The body or the file is too large"),
    ("415", "The body is compressed"),
    ("422", "The file is not text"),
    ("429", "Too many readers, or too many failed sign-ins"),
    ("500", "The agent answered with an error, whose number is `code`"),
    ("501", "acpd or this agent cannot do that"),
    ("502", "The agent could not be started, or it ended"),
    ("503", "A limit is reached, the disk has failed or the daemon is stopping"),
    ("504", "The agent did not answer in time"),
];

pub(super) fn complete(generated: &OpenApi) -> Value {
    let mut document = json!(generated);
    document["info"] = json!({
        "title": "acpd",
        "version": "1",
        "description": "The REST and SSE dialect of `qwen serve`, for any ACP agent.",
    });
    document["security"] = json!([{"token": []}]);
    let components = &mut document["components"];
    components["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    components["parameters"] = json!({"ClientId": {
        "name": CLIENT_ID,
        "in": "header",
        "description": "The `clientId` that create, load or resume gave",
        "schema": {"type": "string", "pattern": "^[A-Za-z0-9._:-]{0,128}$"},
    }});
    components["schemas"]["Fault"] = json!({
        "type": "object",
        "required": ["error"],
        "properties": {
            "error": {"type": "string"},
            "code": {"type": ["string", "integer"]},
            "errorKind": {"type": "string"},
        },
    });
    components["schemas"]["Frame"] = json!({
        "description": "One server-sent event. Its `data` is JSON.",
        "type": "object",
        "properties": {
            "id": {"type": "string", "pattern": "^[1-9][0-9]*$"},
            "event": {"type": "string"},
            "data": {"type": "string", "contentMediaType": "application/json", "contentSchema": {
                "type": "object",
                "required": ["v", "type"],
                "properties": {
                    "id": {"type": "integer", "minimum": 1},
                    "v": {"const": 1},
                    "type": {"type": "string"},
                    "data": {"type": "object"},
                    "promptId": {"type": "string"},
                    "originatorClientId": {"type": "string"},
                },
            }},
        },
    });
    for (status, description) in FAULTS {
        let content = json!({"application/json": {"schema": {"$ref": "#/components/schemas/Fault"}}});
        components["responses"][status] = json!({"description": description, "content": content});
    }
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        item.as_object_mut().into_iter().flatten().for_each(|(_, operation)| complete_operation(path, operation));
    }
    document
}

fn complete_operation(path: &str, operation: &mut Value) {
    let mut parameters = operation["parameters"].as_array().cloned().unwrap_or_default();
    for name in path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')) {
        if !parameters.iter().any(|parameter| parameter["name"] == name) {
            parameters.push(json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
        }
    }
    if path != "/health" {
        parameters.push(json!({"$ref": "#/components/parameters/ClientId"}));
    }
    operation["parameters"] = parameters.into();
    let has_body = operation.get("requestBody").is_some();
    let responses = &mut operation["responses"];
    for (status, _) in FAULTS {
        let applies = match *status {
            "400" | "401" | "403" | "429" | "503" => true,
            "404" => path.contains('{'),
            "408" | "413" | "415" => has_body,
            _ => false,
        };
        if applies || responses.get(status).is_some() {
            responses[status] = json!({"$ref": format!("#/components/responses/{status}")});
        }
    }
    if let Some(stream) = responses.pointer_mut("/200/content/text~1event-stream") {
        stream["schema"] = json!({"$ref": "#/components/schemas/Frame"});
    }
    // The format demands a description of each reply.
    for reply in responses.as_object_mut().into_iter().flat_map(|replies| replies.values_mut()) {
        if reply.get("$ref").or(reply.get("description")).is_none() {
            reply["description"] = json!("Success");
        }
    }
    responses.sort_all_objects();
}
