//! What all operations of the OpenAPI document have in common.

use postrider_admin::{dead::Grouping, history::Period};
use serde_json::{Value, json};
use utoipa::{
    IntoParams, PartialSchema, ToSchema,
    openapi::{
        ComponentsBuilder, OpenApi, RefOr, Required, Schema,
        path::{Parameter, ParameterBuilder, ParameterIn},
    },
};

use crate::{
    failure::{ErrorAnswer, Failure},
    request::{Params, Reason},
};

const DESCRIPTION: &str =
    "Viewers may read. Payloads and all changes need an operator, and changes are audited by name.";

impl<T: PartialSchema> IntoParams for Params<T> {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let RefOr::T(Schema::Object(fields)) = T::schema() else { return Vec::new() };
        let parameter = |(name, schema)| {
            let required =
                if fields.required.contains(&name) { Required::True } else { Required::False };
            ParameterBuilder::new()
                .parameter_in(ParameterIn::Query)
                .name(name)
                .required(required)
                .schema(Some(schema))
                .build()
        };
        fields.properties.clone().into_iter().map(parameter).collect()
    }
}

fn path_parameter(path: &str) -> Option<Value> {
    let name = path.split(['{', '}']).nth(1)?;
    let schema = match name {
        "id" => json!({ "type": "string", "format": "uuid" }),
        "number" => json!({ "type": "integer", "format": "int64" }),
        _ => json!({ "type": "string", "pattern": "^[A-Za-z0-9_.:-]{1,100}$" }),
    };
    Some(json!({ "name": name, "in": "path", "required": true, "schema": schema }))
}

fn complete_operation(path: &str, method: &str, operation: &mut Value) {
    let mut parameters = operation["parameters"].as_array().cloned().unwrap_or_default();
    parameters.extend(path_parameter(path));
    if method != "get" {
        parameters
            .extend(Params::<Reason>::into_params(|| None).iter().map(|reason| json!(reason)));
    }
    operation["parameters"] = parameters.into();
    operation["tags"] = json!([path.split('/').nth(3)]);
    let schema = json!({ "$ref": format!("#/components/schemas/{}", ErrorAnswer::name()) });
    operation["responses"]["default"] = json!({ "description": "What went wrong", "content": { "application/json": { "schema": schema } } });
}

pub(super) fn complete(mut document: OpenApi, prefix: &str) -> Value {
    let components = ComponentsBuilder::from(document.components.take().unwrap_or_default());
    let components = components.schema_from::<ErrorAnswer>().schema_from::<Failure>();
    document.components =
        Some(components.schema_from::<Grouping>().schema_from::<Period>().build());

    let mut document = json!(document);
    document["info"] = json!({ "title": "Postrider", "version": "1", "description": DESCRIPTION });
    document["servers"] = json!([{ "url": if prefix.is_empty() { "/" } else { prefix } }]);
    document["security"] = json!([{ "basic": [] }]);
    document["components"]["securitySchemes"] =
        json!({ "basic": { "type": "http", "scheme": "basic" } });
    // Answers hold these beside further fields.
    for name in ["ScheduleInput", "SubscriptionInput"] {
        document["components"]["schemas"][name]["additionalProperties"] = json!(true);
    }
    for (path, operations) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in operations.as_object_mut().into_iter().flatten() {
            complete_operation(path, method, operation);
        }
    }
    document
}
