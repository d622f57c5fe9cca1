//! Paged replies, as streams.

use std::mem;

use anabranch_types::{Backend, Error, Name, Page, PageRequest, Result};
use futures::future::{self, BoxFuture};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use crate::retry::Caller;

/// An asynchronous stream of items, which are fetched a page at a time as you read them. It ends
/// after its first error.
pub type Listing<T> = BoxStream<'static, Result<T>>;

/// `fetch` gives a page's items and, unless it is the last, the cursor of the next.
pub(crate) fn paged<T, I, C, F>(first: C, fetch: impl Fn(C) -> F + Send + 'static) -> Listing<T>
where
    T: Send + 'static,
    I: Iterator<Item = Result<T>> + Send + 'static,
    C: Send + 'static,
    F: Future<Output = Result<(I, Option<C>)>> + Send + 'static,
{
    let pages = stream::try_unfold(Some(first), move |cursor| {
        let page = cursor.map(&fetch);
        async move {
            let Some(page) = page else { return Ok::<_, Error>(None) };
            let (items, next) = page.await?;
            Ok(Some((stream::iter(items), next)))
        }
    });
    // A page can fail at any of its items, and nothing may follow that.
    let mut has_failed = false;
    let until_failure =
        move |item: &Result<T>| future::ready(!mem::replace(&mut has_failed, item.is_err()));
    pages.try_flatten().take_while(until_failure).boxed()
}

pub(crate) fn list<T, F>(caller: &Caller, call: F) -> Listing<T>
where
    T: Send + 'static,
    F: for<'a> Fn(&'a dyn Backend, &'a Name, PageRequest) -> BoxFuture<'a, Result<Page<T>>>,
    F: Clone + Send + Sync + 'static,
{
    let caller = caller.clone();
    paged(PageRequest::default(), move |request| {
        let (caller, call) = (caller.clone(), call.clone());
        async move {
            let page = caller
                .query(|backend, namespace| call(backend, namespace, request.clone()))
                .await?;
            let next = page.next.map(|next| PageRequest { after: Some(next), limit: None });
            Ok((page.items.into_iter().map(Ok), next))
        }
    })
}
