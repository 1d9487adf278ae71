//! The one place where calls to a provider are timed and cut short.

use std::{sync::Arc, time::Duration};

use model::{Cloud, Node, duration};
use tokio::time::Instant;

use crate::{Advice, Counter, Error, ErrorKind, Histogram, Provider, Result, Tending, Victim, async_trait};

/// Ends every call at [`Provider::deadline`]. A write that is cut short has an unknown outcome.
///
/// `observe` hears of each call as it ends: the method's name, the time it took and how it failed, if it did.
pub fn with_deadlines(
    provider: Arc<dyn Provider>,
    observe: impl Fn(&'static str, Duration, Option<ErrorKind>) + Send + Sync + 'static,
) -> Arc<dyn Provider> {
    Arc::new(Timed { provider, observe })
}

struct Timed<O> {
    provider: Arc<dyn Provider>,
    observe: O,
}

impl<O: Fn(&'static str, Duration, Option<ErrorKind>)> Timed<O> {
    async fn time<T>(&self, name: &'static str, late: ErrorKind, call: impl Future<Output = Result<T>>) -> Result<T> {
        let (began, deadline) = (Instant::now(), self.provider.deadline());
        let result = tokio::time::timeout(deadline, call).await.unwrap_or_else(|_| {
            Err(Error::new(late, format!("the provider did not finish the {name} in {}", duration::format(deadline))))
        });
        (self.observe)(name, began.elapsed(), result.as_ref().err().map(|error| error.kind));
        result
    }
}

#[async_trait]
impl<O: Fn(&'static str, Duration, Option<ErrorKind>) + Send + Sync> Provider for Timed<O> {
    async fn refresh(&self, nodes: &[Arc<Node>]) -> Result<Cloud> {
        self.time("refresh", ErrorKind::Other, self.provider.refresh(nodes)).await
    }

    async fn increase(&self, group: &str, count: u32) -> Result<()> {
        self.time("increase", ErrorKind::Unknown, self.provider.increase(group, count)).await
    }

    async fn remove(&self, group: &str, victims: &[Victim]) -> Result<()> {
        self.time("remove", ErrorKind::Unknown, self.provider.remove(group, victims)).await
    }

    async fn cancel(&self, group: &str, count: u32) -> Result<()> {
        self.time("cancel", ErrorKind::Unknown, self.provider.cancel(group, count)).await
    }

    async fn tend(&self, nodes: &[Arc<Node>]) -> Result<()> {
        self.time("tend", ErrorKind::Unknown, self.provider.tend(nodes)).await
    }

    fn tending(&self) -> Tending {
        self.provider.tending()
    }

    fn deadline(&self) -> Duration {
        self.provider.deadline()
    }

    fn counters(&self) -> Vec<Counter> {
        self.provider.counters()
    }

    fn histograms(&self) -> Vec<Histogram> {
        self.provider.histograms()
    }

    async fn advice(&self) -> Vec<Advice> {
        tokio::time::timeout(self.provider.deadline(), self.provider.advice()).await.unwrap_or_default()
    }
}
