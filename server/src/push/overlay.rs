//! A backend that is an engine but for a call or two.

use anabranch_engine::Engine;
use anabranch_types::{AppendSession, Backend, Follow, FollowPages, Name, Result, for_each_call};

pub struct Overlaid<T>(pub T);

macro_rules! overlay {
    ($($(#[$doc:meta])* $call:ident($request:ty) -> $reply:ty, $kind:ident, $rights:tt;)*) => {
        /// Each call that is not replaced goes to the engine.
        pub trait Overlay: Send + Sync + 'static {
            fn engine(&self) -> &Engine;

            $(fn $call(
                &self,
                namespace: &Name,
                request: $request,
            ) -> impl Future<Output = Result<$reply>> + Send {
                async move { self.engine().$call(namespace, request).await }
            })*
        }

        #[async_trait::async_trait]
        impl<T: Overlay> Backend for Overlaid<T> {
            $(async fn $call(&self, namespace: &Name, request: $request) -> Result<$reply> {
                self.0.$call(namespace, request).await
            })*

            async fn append_session(&self, namespace: &Name) -> Result<Box<dyn AppendSession>> {
                self.0.engine().append_session(namespace).await
            }

            async fn follow(&self, namespace: &Name, request: Follow) -> Result<FollowPages> {
                self.0.engine().follow(namespace, request).await
            }
        }
    };
}

for_each_call!(overlay);
