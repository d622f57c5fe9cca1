//! Creates a stream with settings. Any other stream begins with its first append or link.

use std::sync::Arc;

use anabranch_types::{Append, CreateStream, Created, Error, Limits, Name, Result, StreamSettings};

use super::append::append;
use super::expiry;
use super::prepare::Prepared;
use crate::log::SubmissionCache;
use crate::schema::{Address, Declared, Head};
use crate::state::Transaction;

pub struct Create {
    pub(super) address: Address,
    pub(super) settings: StreamSettings,
    first_batch: Option<Prepared>,
}

impl Create {
    pub fn new(limits: &Limits, namespace: &Name, request: CreateStream) -> Result<Create> {
        let CreateStream { stream, settings, entries } = request;
        limits.check_stream(&stream)?;
        if stream.is_reserved() {
            return Err(Error::invalid(format!(
                "{stream} is kept for a job: an enqueue creates it"
            )));
        }
        if let Some(content_type) = &settings.content_type {
            Name::new(content_type)
                .and_then(|name| limits.check_name(&name))
                .map_err(|error| Error::invalid(format!("content type: {error}")))?;
        }
        let first_batch = (!entries.is_empty())
            .then(|| Prepared::new(limits, namespace, Append::new(stream.clone(), entries)))
            .transpose()?;
        Ok(Create { address: Address::new(namespace, stream), settings, first_batch })
    }

    pub fn bytes(&self) -> usize {
        self.first_batch.as_ref().map_or(0, Prepared::bytes)
    }

    pub fn apply(self, transaction: &mut Transaction) -> Result<Created> {
        // A parent may link a child before the child creates its stream.
        match transaction.head(&self.address)? {
            Some(head) if head.next > 0 || head.declared.is_some() => {
                Ok(Created { info: head.info(self.address.stream), existed: true })
            }
            head => self.write(transaction, head),
        }
    }

    /// Makes the stream from `head`, or else from nothing. A refusal comes before any change.
    pub(super) fn write(
        self,
        transaction: &mut Transaction,
        mut head: Option<Head>,
    ) -> Result<Created> {
        let Create { address, settings, first_batch } = self;
        // The batch goes first, since it may still be refused.
        if let Some(batch) = first_batch {
            append(transaction, head, batch, &mut SubmissionCache::default())?;
            head = transaction.head(&address)?;
        }
        let mut head = head.unwrap_or_else(|| transaction.new_head(&address));
        head.declared = Some(Arc::new(Declared { settings, renewed: transaction.now.wall }));
        expiry::schedule(transaction, &address, &head)?;
        let info = head.info(address.stream.clone());
        transaction.put_head(address, head);
        Ok(Created { info, existed: false })
    }
}
