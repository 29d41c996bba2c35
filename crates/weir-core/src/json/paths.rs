//! The wanted paths, merged into one tree. Each ends in a label that says what it is wanted for.

use weir_policy::lowercase;

#[derive(Debug)]
pub(crate) struct Paths<Label> {
    nodes: Vec<Node<Label>>,
    longest_name: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct NodeId(usize);

impl NodeId {
    pub(super) const ROOT: Self = Self(0);
}

#[derive(Debug)]
struct Node<Label> {
    parent: Option<NodeId>,
    members: Vec<(Box<[u8]>, NodeId)>,
    /// What `*` leads to.
    element: Option<NodeId>,
    labels: Vec<Label>,
}

impl<Label> Node<Label> {
    fn under(parent: Option<NodeId>) -> Self {
        Self {
            parent,
            members: Vec::new(),
            element: None,
            labels: Vec::new(),
        }
    }
}

impl<Label> Default for Paths<Label> {
    fn default() -> Self {
        Self {
            nodes: vec![Node::under(None)],
            longest_name: 0,
        }
    }
}

impl<Label> Paths<Label> {
    /// `path` is member names from the top of a document; `*` stands for an array's elements.
    pub fn add(&mut self, path: impl IntoIterator<Item = impl AsRef<str>>, label: Label) {
        let end =
            (path.into_iter()).fold(NodeId::ROOT, |node, name| self.child(node, name.as_ref()));
        if let Some(end) = self.nodes.get_mut(end.0) {
            end.labels.push(label);
        }
    }

    fn child(&mut self, parent: NodeId, name: &str) -> NodeId {
        let known = match name {
            "*" => self.element(parent),
            _ => self.member(parent, name.as_bytes()),
        };
        known.unwrap_or_else(|| {
            let id = NodeId(self.nodes.len());
            self.nodes.push(Node::under(Some(parent)));
            match (self.nodes.get_mut(parent.0), name) {
                (Some(parent), "*") => parent.element = Some(id),
                (Some(parent), _) => parent.members.push((name.as_bytes().into(), id)),
                (None, _) => {}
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

    /// Whether a server that ignores case would take this name for a wanted member.
    #[inline]
    pub(super) fn has_in_any_case(&self, node: NodeId, name: &[u8]) -> bool {
        let members = self.nodes.get(node.0).map_or(&[][..], |node| &node.members);
        if name.is_ascii() {
            return members.iter().any(|it| it.0.eq_ignore_ascii_case(name));
        }
        name.len() <= self.longest_spelling() && {
            let name = lowercase(name);
            members.iter().any(|(member, _)| match member.is_ascii() {
                true => member.eq_ignore_ascii_case(&name),
                false => lowercase(member) == name,
            })
        }
    }

    #[inline]
    pub(super) fn element(&self, node: NodeId) -> Option<NodeId> {
        self.nodes.get(node.0)?.element
    }

    #[inline]
    pub(super) fn has_members(&self, node: NodeId) -> bool {
        (self.nodes.get(node.0)).is_some_and(|node| !node.members.is_empty())
    }

    #[inline]
    pub(super) fn parent(&self, node: NodeId) -> Option<NodeId> {
        self.nodes.get(node.0)?.parent
    }

    #[inline]
    pub(super) fn labels(&self, node: NodeId) -> &[Label] {
        self.nodes.get(node.0).map_or(&[], |node| &node.labels)
    }

    /// The most bytes that a wanted name and its quotes can take, if each byte is `\u00XX`.
    pub(super) fn longest_spelling(&self) -> usize {
        self.longest_name * 6 + 2
    }
}
