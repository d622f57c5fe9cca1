//! Says why a call to the database failed.

use std::error::Error;
use std::iter::successors;

use rustls::CertificateError::{
    BadSignature, NotValidForName, NotValidForNameContext, Other, UnknownIssuer,
};

pub fn causes(error: &tokio_postgres::Error) -> String {
    // The detail of a database's error can quote users' data.
    if let Some(refusal) = error.as_db_error() {
        return refusal.message().into();
    }
    let chain = successors(Some(error as &(dyn Error + 'static)), |&error| error.source());
    let causes = chain.clone().map(ToString::to_string).collect::<Vec<_>>().join(": ");
    match chain.filter_map(certificate_advice).next() {
        Some(advice) => format!("{causes}. {advice}"),
        None => causes,
    }
}

fn certificate_advice(error: &(dyn Error + 'static)) -> Option<&'static str> {
    let inner = error.downcast_ref::<std::io::Error>()?.get_ref()?;
    let rustls::Error::InvalidCertificate(fault) = inner.downcast_ref()? else { return None };
    match fault {
        // Another authority of the same name gives `BadSignature`, and a self-signed certificate
        // gives `Other`.
        UnknownIssuer | BadSignature | Other(_) => Some(
            "The database's certificate is always verified: add sslrootcert=FILE to the URL, with \
             the certificate of the authority that signed it",
        ),
        NotValidForName | NotValidForNameContext { .. } => Some(
            "To check only who signed it, add sslmode=verify-ca and sslrootcert=FILE to the URL",
        ),
        _ => None,
    }
}
