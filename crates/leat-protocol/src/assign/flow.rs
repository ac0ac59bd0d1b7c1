//! Minimum-cost flow, by the primal-dual method.
//!
//! Each phase finds the cost of the cheapest way on and then sends all that can go at that cost, so
//! a network with few different costs takes few phases, however much flows through it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::RangeInclusive;

pub(super) type Node = usize;
pub(super) type ArcId = usize;

const SOURCE: Node = 0;
const SINK: Node = 1;
const NONE: usize = usize::MAX;

/// Arcs come in pairs: `id ^ 1` is the reverse of `id`, and its room is what `id` carries.
struct Arc {
    to: Node,
    room: i64,
    cost: i64,
    /// The next arc that leaves the same node.
    next: ArcId,
}

pub(super) struct Network {
    arcs: Vec<Arc>,
    first_arc: Vec<ArcId>,
    supplies: Vec<i64>,
}

impl Network {
    pub fn new() -> Self {
        Self { arcs: Vec::new(), first_arc: vec![NONE; 2], supplies: vec![0; 2] }
    }

    /// Adds a node that gives `supply` units, or takes them if it is negative.
    pub fn node(&mut self, supply: i64) -> Node {
        self.first_arc.push(NONE);
        self.supplies.push(supply);
        self.supplies.len() - 1
    }

    /// Adds an arc that must carry an amount within `bounds`. `cost` is for each unit, and not negative.
    pub fn arc(&mut self, from: Node, to: Node, bounds: RangeInclusive<i64>, cost: i64) -> ArcId {
        let (least, most) = bounds.into_inner();
        self.supplies[from] -= least;
        self.supplies[to] += least;
        for (from, to, room, cost) in [(from, to, most - least, cost), (to, from, 0, -cost)] {
            let next = std::mem::replace(&mut self.first_arc[from], self.arcs.len());
            self.arcs.push(Arc { to, room, cost, next });
        }
        self.arcs.len() - 2
    }

    /// What an arc carries beyond its lower bound.
    pub fn flow(&self, arc: ArcId) -> i64 {
        self.arcs[arc ^ 1].room
    }

    /// Meets every supply and demand at the least cost. The bounds must allow that.
    pub fn solve(&mut self) {
        let mut unsent = 0;
        for node in 0..self.supplies.len() {
            let supply = self.supplies[node];
            if supply > 0 {
                self.arc(SOURCE, node, 0..=supply, 0);
                unsent += supply;
            } else if supply < 0 {
                self.arc(node, SINK, 0..=-supply, 0);
            }
        }
        let mut potentials = vec![0; self.supplies.len()];
        while unsent > 0 {
            match self.depths(&potentials) {
                Some(depths) => unsent -= self.saturate(&potentials, &depths),
                None => self.raise(&mut potentials),
            }
        }
    }

    fn arcs_from(&self, node: Node) -> impl Iterator<Item = &Arc> {
        std::iter::successors(self.arcs.get(self.first_arc[node]), |arc| self.arcs.get(arc.next))
    }

    /// Raises the potentials until the cheapest paths to the sink cost nothing (Dijkstra).
    fn raise(&self, potentials: &mut [i64]) {
        let mut distances = vec![i64::MAX; potentials.len()];
        distances[SOURCE] = 0;
        let mut queue = BinaryHeap::from([Reverse((0, SOURCE))]);
        while let Some(Reverse((distance, node))) = queue.pop() {
            if node == SINK {
                break;
            }
            if distance > distances[node] {
                continue;
            }
            for arc in self.arcs_from(node).filter(|arc| arc.room > 0) {
                let through = distance + arc.cost + potentials[node] - potentials[arc.to];
                if through < distances[arc.to] {
                    distances[arc.to] = through;
                    queue.push(Reverse((through, arc.to)));
                }
            }
        }
        assert!(distances[SINK] < i64::MAX, "the bounds of a network allow a flow");
        for (potential, &distance) in potentials.iter_mut().zip(&distances) {
            *potential += distance.min(distances[SINK]);
        }
    }

    /// How many free arcs lie between the source and each node, if such arcs reach the sink.
    fn depths(&self, potentials: &[i64]) -> Option<Vec<usize>> {
        let mut depths = vec![NONE; potentials.len()];
        depths[SOURCE] = 0;
        let mut queue = std::collections::VecDeque::from([SOURCE]);
        while let Some(node) = queue.pop_front() {
            for arc in self.arcs_from(node) {
                if arc.is_free(node, potentials) && depths[arc.to] == NONE {
                    depths[arc.to] = depths[node] + 1;
                    if arc.to == SINK {
                        return Some(depths);
                    }
                    queue.push_back(arc.to);
                }
            }
        }
        None
    }

    /// Sends units down the shortest free paths until none is left (Dinic), and counts them.
    fn saturate(&mut self, potentials: &[i64], depths: &[usize]) -> i64 {
        let mut untried = self.first_arc.clone();
        let mut path: Vec<ArcId> = Vec::new();
        let mut sent = 0;
        loop {
            let node = path.last().map_or(SOURCE, |&id| self.arcs[id].to);
            if node == SINK {
                for id in path.drain(..) {
                    self.arcs[id].room -= 1;
                    self.arcs[id ^ 1].room += 1;
                }
                sent += 1;
            } else if let Some(arc) = self.arcs.get(untried[node]) {
                if arc.is_free(node, potentials) && depths[arc.to] == depths[node] + 1 {
                    path.push(untried[node]);
                } else {
                    untried[node] = arc.next;
                }
            } else if let Some(dead_end) = path.pop() {
                untried[self.arcs[dead_end ^ 1].to] = self.arcs[dead_end].next;
            } else {
                return sent;
            }
        }
    }
}

impl Arc {
    /// Whether it has room and lies on a cheapest path.
    fn is_free(&self, from: Node, potentials: &[i64]) -> bool {
        self.room > 0 && self.cost + potentials[from] == potentials[self.to]
    }
}
