//! Redis as it is run in production: with a replica and Sentinels, and as a Cluster.

use tollgate::store::{Login, RedisSettings, Topology};

use super::{Redis, ReservedPort, eventually};

const SYNC_AT_ONCE: [&str; 2] = ["--repl-diskless-sync-delay", "0"];

async fn until_in_sync(replica: &Redis) {
    let in_sync = async || replica.says(&["INFO", "replication"], "master_link_status:up");
    eventually("a replica to catch up", in_sync).await;
}

fn list(servers: &[Redis]) -> String {
    format!("{:?}", servers.iter().map(Redis::url).collect::<Vec<_>>())
}

/// A master named `main`, its replica, and a Sentinel.
pub struct Sentinels {
    pub master: Redis,
    pub replica: Redis,
    pub sentinels: Vec<Redis>,
}

impl Sentinels {
    pub async fn start() -> Self {
        let master = Redis::start_with(&SYNC_AT_ONCE);
        let port = master.port().to_string();
        let replica = Redis::start_with(&["--replicaof", "127.0.0.1", &port]);
        until_in_sync(&replica).await;
        let config = format!(
            "sentinel monitor main 127.0.0.1 {port} 1\nsentinel down-after-milliseconds main 1500\n"
        );
        let sentinels = vec![Redis::start_on(ReservedPort::new(), &config, &["--sentinel"])];
        let sees_replica = async || sentinels[0].says(&["SENTINEL", "REPLICAS", "main"], "\"ok\"");
        eventually("the Sentinel to find the replica", sees_replica).await;
        Self { master, replica, sentinels }
    }

    pub fn settings(&self) -> RedisSettings {
        let sentinels =
            self.sentinels.iter().map(|each| (each.address(), Login::default())).collect();
        RedisSettings::of(Topology::Sentinel { sentinels, master: "main".into() })
    }

    /// The keys of a policy's `store`.
    pub fn store(&self) -> String {
        format!("sentinel: {}, master: main", list(&self.sentinels))
    }
}

/// Three masters with a third of the slots each.
pub struct Cluster {
    pub masters: Vec<Redis>,
    buses: Vec<ReservedPort>,
}

impl Cluster {
    pub async fn start() -> Self {
        let mut cluster = Self { masters: Vec::new(), buses: Vec::new() };
        for third in 0..3 {
            let master = cluster.node();
            let slots = (third * 16_384 / 3..(third + 1) * 16_384 / 3).collect::<Vec<u32>>();
            master.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(third + 1).to_string()]);
            redis::cmd("CLUSTER")
                .arg("ADDSLOTS")
                .arg(slots)
                .exec(&mut master.connection())
                .unwrap();
            cluster.introduce(&master);
            cluster.masters.push(master);
        }
        let is_whole = |node: &Redis| node.says(&["CLUSTER", "INFO"], "cluster_state:ok");
        eventually("the Cluster to form", async || cluster.masters.iter().all(is_whole)).await;
        cluster
    }

    /// Adds a replica to one of the masters.
    pub async fn replicate(&mut self, master: usize) -> Redis {
        let (replica, id) = (self.node(), id(&self.masters[master]));
        self.introduce(&replica);
        eventually("the master to be known", async || replica.says(&["CLUSTER", "NODES"], &id))
            .await;
        replica.query::<()>(&["CLUSTER", "REPLICATE", &id]);
        until_in_sync(&replica).await;
        let knows = |node: &Redis| node.says(&["CLUSTER", "NODES"], &format!("slave {id}"));
        eventually("the replica to be known", async || self.masters.iter().all(knows)).await;
        replica
    }

    /// Moves a slot as `redis-cli --cluster reshard` does, and runs `meanwhile` halfway.
    pub async fn move_slot(
        &self,
        slot: u16,
        from: usize,
        to: usize,
        meanwhile: impl AsyncFnOnce(),
    ) {
        let (slot, source, target) = (&*slot.to_string(), &self.masters[from], &self.masters[to]);
        target.query::<()>(&["CLUSTER", "SETSLOT", slot, "IMPORTING", &id(source)]);
        source.query::<()>(&["CLUSTER", "SETSLOT", slot, "MIGRATING", &id(target)]);
        meanwhile().await;
        let port = target.port().to_string();
        for key in source.query::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", slot, "10000"]) {
            source.query::<()>(&["MIGRATE", "127.0.0.1", &port, &key, "0", "5000"]);
        }
        for node in [target, source] {
            node.query::<()>(&["CLUSTER", "SETSLOT", slot, "NODE", &id(target)]);
        }
    }

    /// Runs a command that has one key, on the master that holds it.
    pub fn run<T: redis::FromRedisValue>(&self, command: &redis::Cmd) -> T {
        let answers = self.masters.iter().map(|master| command.query(&mut master.connection()));
        let mut answers = answers.filter(|answer| !answer.as_ref().is_err_and(is_redirect));
        answers.next().unwrap().unwrap()
    }

    /// Runs a command on every master.
    pub fn on_all(&self, words: &[&str]) {
        self.masters.iter().for_each(|master| master.query::<()>(words));
    }

    /// The keys that match `pattern`, in order.
    pub fn keys(&self, pattern: &str) -> Vec<String> {
        let own = |master: &Redis| master.query::<Vec<String>>(&["KEYS", pattern]);
        let mut keys: Vec<_> = self.masters.iter().flat_map(own).collect();
        keys.sort();
        keys
    }

    pub fn settings(&self, shards: u16) -> RedisSettings {
        RedisSettings::of(Topology::Cluster {
            seeds: self.masters.iter().map(Redis::address).collect(),
            shards,
        })
    }

    /// The keys of a policy's `store`.
    pub fn store(&self, shards: u16) -> String {
        format!("cluster: {}, shards: {shards}", list(&self.masters))
    }

    fn node(&mut self) -> Redis {
        let [port, bus] = ReservedPort::pair(10_000);
        self.buses.push(bus);
        Redis::start_on(port, "cluster-enabled yes\ncluster-node-timeout 2000\n", &SYNC_AT_ONCE)
    }

    fn introduce(&self, node: &Redis) {
        for master in &self.masters {
            node.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &master.port().to_string()]);
        }
    }
}

fn is_redirect(error: &redis::RedisError) -> bool {
    error.code() == Some("MOVED")
}

fn id(node: &Redis) -> String {
    node.query(&["CLUSTER", "MYID"])
}
