//! The paths of a cost's terms, merged into one tree.

use weir_policy::JsonTerm;

/// Built once for each cost and shared by its replies.
#[derive(Debug)]
pub struct JsonPaths {
    nodes: Vec<Node>,
    times: Vec<f64>,
    longest_name: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct NodeId(usize);

impl NodeId {
    pub(super) const ROOT: Self = Self(0);
}

#[derive(Debug, Default)]
struct Node {
    parent: Option<NodeId>,
    members: Vec<(Box<[u8]>, NodeId)>,
    /// The terms with a path that ends here.
    terms: Vec<usize>,
}

impl JsonPaths {
    pub fn new(terms: &[JsonTerm]) -> Self {
        let mut paths = Self {
            nodes: vec![Node::default()],
            times: terms.iter().map(|term| term.times).collect(),
            longest_name: 0,
        };
        for (index, term) in terms.iter().enumerate() {
            for path in &term.any {
                let end = path
                    .iter()
                    .fold(NodeId::ROOT, |node, name| paths.add(node, name.as_bytes()));
                if let Some(end) = paths.nodes.get_mut(end.0) {
                    end.terms.push(index);
                }
            }
        }
        paths
    }

    fn add(&mut self, parent: NodeId, name: &[u8]) -> NodeId {
        self.member(parent, name).unwrap_or_else(|| {
            let id = NodeId(self.nodes.len());
            self.nodes.push(Node {
                parent: Some(parent),
                ..Node::default()
            });
            if let Some(parent) = self.nodes.get_mut(parent.0) {
                parent.members.push((name.into(), id));
            }
            self.longest_name = self.longest_name.max(name.len());
            id
        })
    }

    #[inline]
    pub(super) fn member(&self, node: NodeId, name: &[u8]) -> Option<NodeId> {
        let members = &self.nodes.get(node.0)?.members;
        let (_, id) = members.iter().find(|(known, _)| **known == *name)?;
        Some(*id)
    }

    pub(super) fn parent(&self, node: NodeId) -> Option<NodeId> {
        self.nodes.get(node.0)?.parent
    }

    pub(super) fn terms_at(&self, node: NodeId) -> &[usize] {
        self.nodes.get(node.0).map_or(&[], |node| &node.terms)
    }

    pub(super) fn times(&self) -> &[f64] {
        &self.times
    }

    /// The most bytes that a wanted name and its quotes can take, if each byte is `\u00XX`.
    pub(super) fn longest_spelling(&self) -> usize {
        self.longest_name * 6 + 2
    }
}
