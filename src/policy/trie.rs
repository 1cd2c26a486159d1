//! Finds the first pattern that a request matches, at a cost set by the request alone.

use foldhash::HashMap;
use http::Method;

use super::path::fold;
use super::pattern::Part;

/// DNS allows no longer name.
const MAX_HOST: usize = 253;

/// A pattern, by its place in the policy. The least one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub route: usize,
    pub pattern: usize,
}

/// One step of a search. A request takes only `Text` steps; the others let a pattern be looked up,
/// to find one that matches all that it does.
#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Text(&'a str),
    Any,
    Starting(&'a str),
    Rest,
}

impl<'a> From<&'a Part> for Step<'a> {
    fn from(part: &'a Part) -> Self {
        match part {
            Part::Text(text) => Self::Text(text),
            Part::Any(_) => Self::Any,
            Part::Starting(text) => Self::Starting(text),
            Part::Rest => Self::Rest,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Trie {
    ignore_case: bool,
    any_host: Node,
    /// By name, or for a wildcard by the dot and what follows it.
    hosts: HashMap<Box<[u8]>, Node>,
}

#[derive(Debug, Default)]
struct Node {
    texts: HashMap<Box<[u8]>, Node>,
    any: Option<Box<Node>>,
    starts: HashMap<Box<[u8]>, Node>,
    /// The lengths of the keys of `starts`, each once.
    start_lengths: Vec<usize>,
    /// The patterns that end here.
    here: Ends,
    /// The patterns that end here and take whatever follows.
    below: Ends,
}

/// In order of rank.
type Ends = Vec<End>;

#[derive(Debug)]
struct End {
    /// `None` is any method.
    method: Option<Method>,
    rank: Rank,
    /// Whether its route has no condition, and so leaves nothing to later ones.
    is_final: bool,
}

impl Trie {
    pub fn ignoring_case() -> Self {
        Self { ignore_case: true, ..Self::default() }
    }

    /// Patterns go in by rising rank.
    pub fn insert(
        &mut self,
        methods: &[Method],
        host: Option<&str>,
        parts: &[Part],
        rank: Rank,
        is_final: bool,
    ) {
        let key = |text: &str| -> Box<[u8]> {
            if self.ignore_case { fold(text).as_slice().into() } else { text.as_bytes().into() }
        };
        let mut node = match host {
            Some(host) => self.hosts.entry(host.as_bytes().into()).or_default(),
            None => &mut self.any_host,
        };
        for part in parts {
            node = match part {
                Part::Text(text) => node.texts.entry(key(text)).or_default(),
                Part::Any(_) => node.any.get_or_insert_default(),
                Part::Starting(text) => {
                    let start = key(text);
                    if !node.start_lengths.contains(&start.len()) {
                        node.start_lengths.push(start.len());
                    }
                    node.starts.entry(start).or_default()
                }
                Part::Rest => node,
            };
        }
        let ends = if parts.last() == Some(&Part::Rest) { &mut node.below } else { &mut node.here };
        for method in each_method(methods) {
            if ends.iter().all(|end| !end.is_final || end.method.as_ref() != method) {
                ends.push(End { method: method.cloned(), rank, is_final });
            }
        }
    }

    /// `host` is without port or final dot. With no `method`, only patterns for any method match.
    /// Routes before `from` are passed over.
    pub fn first<'a>(
        &self,
        from: usize,
        method: Option<&Method>,
        host: Option<&str>,
        steps: impl Iterator<Item = Step<'a>> + Clone,
    ) -> Option<Rank> {
        let mut search = Search { from, method, ignore_case: self.ignore_case, first: None };
        search.walk(&self.any_host, steps.clone());
        if let Some(host) = host.filter(|_| !self.hosts.is_empty()) {
            let host = fold(host);
            let dots = memchr::memrchr_iter(b'.', &host).filter_map(|dot| host.get(dot..));
            let names = dots.take_while(|name| name.len() <= MAX_HOST).chain([host.as_slice()]);
            for node in names.filter_map(|name| self.hosts.get(name)) {
                search.walk(node, steps.clone());
            }
        }
        search.first
    }
}

/// A pattern's methods, or `None` alone where it takes any.
pub(super) fn each_method(methods: &[Method]) -> impl Iterator<Item = Option<&Method>> {
    methods.iter().map(Some).chain(methods.is_empty().then_some(None))
}

struct Search<'a> {
    from: usize,
    method: Option<&'a Method>,
    ignore_case: bool,
    first: Option<Rank>,
}

impl Search<'_> {
    /// Recurses no deeper than the longest pattern.
    fn walk<'a>(&mut self, node: &Node, mut steps: impl Iterator<Item = Step<'a>> + Clone) {
        self.consider(&node.below);
        let (text, is_whole) = match steps.next() {
            None => return self.consider(&node.here),
            Some(Step::Rest) => return,
            Some(Step::Any) => ("", false),
            Some(Step::Starting(text)) => (text, false),
            Some(Step::Text(text)) => (text, true),
        };
        if let Some(any) = node.any.as_deref().filter(|_| !(is_whole && text.is_empty())) {
            self.walk(any, steps.clone());
        }
        if node.texts.is_empty() && node.starts.is_empty() {
            return;
        }
        let folded = self.ignore_case.then(|| fold(text));
        let key = folded.as_deref().unwrap_or(text.as_bytes());
        let starts = node.start_lengths.iter().filter_map(|&length| key.get(..length));
        for started in starts.filter_map(|start| node.starts.get(start)) {
            self.consider(&started.below);
        }
        if let Some(next) = node.texts.get(key).filter(|_| is_whole) {
            self.walk(next, steps);
        }
    }

    fn consider(&mut self, ends: &Ends) {
        // Some frameworks take `post` for `POST`.
        let is_ours = |method: &Method| {
            self.method.is_some_and(|ours| ours.as_str().eq_ignore_ascii_case(method.as_str()))
        };
        let fits =
            |end: &&End| end.rank.route >= self.from && end.method.as_ref().is_none_or(is_ours);
        if let Some(&End { rank, .. }) = ends.iter().find(fits) {
            self.first = Some(self.first.map_or(rank, |first| first.min(rank)));
        }
    }
}
