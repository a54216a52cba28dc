//! One scrape's metrics, whose values were computed elsewhere.

use lasthop_store::{Histogram, LATENCY_BOUNDS};
use prometheus::core::Collector;
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};

/// These labels come first, in this order. The crate sorts labels by name, and scripts match the text.
const LEADING_LABELS: [&str; 3] = ["surface", "kind", "version"];

#[derive(Default)]
pub(crate) struct Exposition {
    registry: Registry,
    /// The crate's own can only observe values one by one.
    histograms: Vec<MetricFamily>,
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("lasthop")
}

impl Exposition {
    pub(crate) fn gauges(&self, name: &str, labels: &[&str], help: &str) -> GaugeVec {
        self.add(GaugeVec::new(options(name, help), labels))
    }

    pub(crate) fn counters(&self, name: &str, labels: &[&str], help: &str) -> CounterVec {
        self.add(CounterVec::new(options(name, help), labels))
    }

    pub(crate) fn gauge(&self, name: &str, help: &str, value: f64) {
        self.gauges(name, &[], help).with_label_values::<&str>(&[]).set(value);
    }

    pub(crate) fn counter(&self, name: &str, help: &str, value: f64) {
        self.counters(name, &[], help).with_label_values::<&str>(&[]).inc_by(value);
    }

    fn add<C: Collector + Clone + 'static>(&self, made: prometheus::Result<C>) -> C {
        let add = |made: C| self.registry.register(Box::new(made.clone())).map(|()| made);
        made.and_then(add).expect("each metric has a valid name of its own")
    }

    pub(crate) fn histograms<'a>(
        &mut self,
        name: &str,
        help: &str,
        by_surface: impl Iterator<Item = (&'a String, &'a Histogram)>,
    ) {
        let mut family = MetricFamily::default();
        family.set_name(options(name, help).fq_name());
        family.set_help(help.to_owned());
        family.set_field_type(MetricType::HISTOGRAM);
        family.set_metric(by_surface.map(|(surface, own)| series(surface, own)).collect());
        self.histograms.extend(Some(family).filter(|it| !it.get_metric().is_empty()));
    }

    pub(crate) fn encode(self) -> prometheus::Result<String> {
        let mut families = self.registry.gather();
        for metric in families.iter_mut().flat_map(|family| family.mut_metric()) {
            let mut labels = metric.take_label();
            labels.sort_by_key(|label| LEADING_LABELS.map(|leading| leading != label.name()));
            metric.set_label(labels);
        }
        families.extend(self.histograms);
        TextEncoder::new().encode_to_string(&families)
    }
}

fn series(surface: &str, counted: &Histogram) -> Metric {
    let mut so_far = 0;
    let buckets = LATENCY_BOUNDS.iter().zip(counted.buckets).map(|(bound, count)| {
        so_far += count;
        let mut bucket = proto::Bucket::default();
        bucket.set_upper_bound(f64::from(*bound));
        bucket.set_cumulative_count(so_far);
        bucket
    });
    let (mut histogram, mut label) = (proto::Histogram::default(), LabelPair::default());
    histogram.set_bucket(buckets.collect());
    histogram.set_sample_count(counted.buckets.iter().sum());
    histogram.set_sample_sum(counted.micros as f64 / 1e6);
    label.set_name("surface".to_owned());
    label.set_value(surface.to_owned());
    let mut metric = Metric::default();
    metric.set_label(vec![label]);
    metric.set_histogram(histogram);
    metric
}
