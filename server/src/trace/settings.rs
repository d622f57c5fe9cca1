//! The standard `OTEL_` variables that the OpenTelemetry crates leave to their user. The crates read the
//! others themselves: the endpoint, headers, compression, sampler, resource and batching.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use opentelemetry_otlp::OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT;

pub struct Settings {
    pub is_grpc: bool,
    /// For one batch of spans, with its retries.
    pub timeout: Duration,
    /// Who vouches for the collector's certificate, as PEM. By default, the system's authorities.
    pub authority: Option<Vec<u8>>,
    /// The server's own certificate and key, as PEM, for a collector that asks for one.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl Settings {
    /// Gives `None` unless the variables ask for spans to be exported.
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Settings>> {
        let value = |name: &str| variable(name).filter(|value| !value.is_empty());
        let word = |name: &str| value(name).map(|word| word.trim().to_ascii_lowercase());
        let of_exporter = |name: &str| {
            let names = ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{name}"));
            names.into_iter().find_map(|name| Some((value(&name)?, name)))
        };
        let is_asked_for = match word("OTEL_TRACES_EXPORTER") {
            _ if word("OTEL_SDK_DISABLED").is_some_and(|word| word == "true") => false,
            None => of_exporter("ENDPOINT").is_some(),
            Some(exporters) if exporters.split(',').any(|each| each.trim() == "otlp") => true,
            Some(exporters) if exporters == "none" => false,
            Some(other) => bail!("OTEL_TRACES_EXPORTER is {other}, and the server has only otlp"),
        };
        if !is_asked_for {
            return Ok(None);
        }
        let is_grpc = match of_exporter("PROTOCOL") {
            None => false,
            Some((protocol, name)) => match protocol.trim().to_ascii_lowercase().as_str() {
                "grpc" => true,
                // A collector takes both encodings at one address.
                "http/protobuf" | "http/json" => false,
                _ => bail!("{name} is {protocol}, and must be http/protobuf or grpc"),
            },
        };
        let timeout = of_exporter("TIMEOUT").map(|(milliseconds, name)| {
            let parsed = milliseconds.trim().parse::<u32>();
            parsed.with_context(|| format!("{name} must be a number of milliseconds"))
        });
        let timeout = timeout.transpose()?.map_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, |given| {
            // The standard has 0 mean no limit.
            Duration::from_millis(if given == 0 { u32::MAX } else { given }.into())
        });
        let file = |name| {
            let read = |(path, name)| {
                std::fs::read(&path).with_context(|| format!("{name}: cannot read {path}"))
            };
            of_exporter(name).map(read).transpose()
        };
        let identity = match (file("CLIENT_CERTIFICATE")?, file("CLIENT_KEY")?) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => bail!("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and _CLIENT_KEY go together"),
        };
        Ok(Some(Settings { is_grpc, timeout, authority: file("CERTIFICATE")?, identity }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes `NAME=VALUE` words, with `+` for `OTEL_EXPORTER_OTLP_`.
    fn read(variables: &str) -> Result<Option<Settings>> {
        let variables = variables.replace('+', "OTEL_EXPORTER_OTLP_");
        Settings::read(|name| {
            let mut words = variables.split(' ');
            words.find_map(|word| Some(word.strip_prefix(name)?.strip_prefix('=')?.into()))
        })
    }

    #[test]
    fn spans_are_exported_only_if_an_endpoint_or_the_exporter_is_named() {
        for (variables, is_exported) in [
            ("", false),
            ("OTEL_SERVICE_NAME=log +PROTOCOL=grpc +METRICS_ENDPOINT=x +ENDPOINT=", false),
            ("+ENDPOINT=x", true),
            ("+TRACES_ENDPOINT=x OTEL_SDK_DISABLED=false", true),
            ("OTEL_TRACES_EXPORTER=console,otlp", true),
            ("+ENDPOINT=x OTEL_TRACES_EXPORTER=none", false),
            ("+ENDPOINT=x OTEL_TRACES_EXPORTER=otlp OTEL_SDK_DISABLED=TRUE", false),
        ] {
            assert_eq!(read(variables).unwrap().is_some(), is_exported, "{variables}");
        }
    }

    #[test]
    fn a_variable_for_traces_goes_before_the_general_one() {
        let variables = "+ENDPOINT=x +PROTOCOL=http/protobuf +TRACES_PROTOCOL=grpc +TIMEOUT=250";
        let settings = read(variables).unwrap().unwrap();
        assert_eq!((settings.is_grpc, settings.timeout), (true, Duration::from_millis(250)));
    }

    #[test]
    fn a_bad_variable_is_named() {
        for bad in ["OTEL_TRACES_EXPORTER=zipkin", "+PROTOCOL=udp", "+TIMEOUT=5s", "+CERTIFICATE=/"]
        {
            let error = read(&format!("+ENDPOINT=x {bad}")).err().unwrap().to_string();
            assert!(error.contains(bad.split('=').next().unwrap().trim_matches('+')), "{error}");
        }
    }
}
