//! Macros for the forms in which users write requests.

/// Defines forms, which refuse unknown fields.
macro_rules! forms {
    ($($(#[$doc:meta])* struct $name:ident $(<$a:lifetime>)? { $($fields:tt)* })*) => {$(
        $(#[$doc])*
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "an object")]
        pub struct $name $(<$a>)? { $($fields)* }
    )*};
}

/// Says how each request is made of its form.
macro_rules! requests {
    ($($request:ty = |$form:ident: $type:ty $(, $limits:ident)?| $body:expr;)*) => {$(
        impl super::Request for $request {
            type Form<'a> = $type;

            fn from_form($form: Self::Form<'_>, _limits: &Limits) -> Result<Self> {
                $(let $limits = _limits;)?
                Ok($body)
            }
        }
    )*};
}

pub(super) use {forms, requests};
