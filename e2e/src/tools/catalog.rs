//! The programs that the tests need: their versions, and where each comes from.

/// One program. In its texts, `{version}`, `{os}` and `{arch}` stand for what they say, in Go's spelling.
#[derive(Clone, Copy, Debug)]
pub struct Tool {
    /// Its file name in the folder that `LULL_E2E_TOOLS` names.
    pub name: &'static str,
    pub version: Version,
    /// The conda-forge package, and the program's place in it.
    pub package: &'static str,
    pub path: &'static str,
    pub release: Option<Release<'static>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Version {
    Fixed(&'static str),
    /// `LULL_E2E_KUBERNETES`, or the default.
    Kubernetes,
}

/// A download from the program's makers.
#[derive(Clone, Copy, Debug)]
pub struct Release<'a> {
    pub url: &'a str,
    /// A file with the download's SHA-256: alone, or in `sha256sum`'s format.
    pub checksums: &'a str,
    /// The program's place in the archive, if the download is one.
    pub member: Option<&'a str>,
}

impl Tool {
    pub fn version(&self) -> String {
        match self.version {
            Version::Fixed(version) => version.to_owned(),
            Version::Kubernetes => {
                std::env::var("LULL_E2E_KUBERNETES").unwrap_or_else(|_| "1.34.3".to_owned())
            }
        }
    }
}

macro_rules! kubernetes {
    ($name:literal, $package:literal) => {
        Tool {
            name: $name,
            version: Version::Kubernetes,
            package: $package,
            path: concat!("bin/", $name),
            release: Some(Release {
                url: concat!("https://dl.k8s.io/release/v{version}/bin/{os}/{arch}/", $name),
                checksums: concat!("https://dl.k8s.io/release/v{version}/bin/{os}/{arch}/", $name, ".sha256"),
                member: None,
            }),
        }
    };
}

pub const API_SERVER: Tool = kubernetes!("kube-apiserver", "kubernetes-server");
pub const CONTROLLER_MANAGER: Tool = kubernetes!("kube-controller-manager", "kubernetes-server");
pub const KUBELET: Tool = kubernetes!("kubelet", "kubernetes-server");
pub const SCHEDULER: Tool = kubernetes!("kube-scheduler", "kubernetes-server");
pub const KUBECTL: Tool = kubernetes!("kubectl", "kubernetes-client");

pub const ETCD: Tool = Tool {
    name: "etcd",
    version: Version::Fixed("3.4.16"),
    package: "etcd",
    path: "bin/etcd",
    release: Some(Release {
        url: "https://github.com/etcd-io/etcd/releases/download/v{version}/etcd-v{version}-{os}-{arch}.tar.gz",
        checksums: "https://github.com/etcd-io/etcd/releases/download/v{version}/SHA256SUMS",
        member: Some("etcd-v{version}-{os}-{arch}/etcd"),
    }),
};

pub const HELM_3: Tool = Tool {
    name: "helm3",
    version: Version::Fixed("3.19.0"),
    package: "kubernetes-helm",
    path: "bin/helm",
    release: Some(Release {
        url: "https://get.helm.sh/helm-v{version}-{os}-{arch}.tar.gz",
        checksums: "https://get.helm.sh/helm-v{version}-{os}-{arch}.tar.gz.sha256sum",
        member: Some("{os}-{arch}/helm"),
    }),
};

pub const HELM_4: Tool = Tool { name: "helm4", version: Version::Fixed("4.2.0"), ..HELM_3 };

pub const FLUX: Tool = Tool {
    name: "flux",
    version: Version::Fixed("2.8.8"),
    package: "flux",
    path: "bin/flux",
    release: Some(Release {
        url: "https://github.com/fluxcd/flux2/releases/download/v{version}/flux_{version}_{os}_{arch}.tar.gz",
        checksums: "https://github.com/fluxcd/flux2/releases/download/v{version}/flux_{version}_checksums.txt",
        member: Some("flux"),
    }),
};

pub const ARGOCD: Tool = Tool {
    name: "argocd",
    version: Version::Fixed("3.4.3"),
    package: "argocd-cli",
    path: "bin/argocd",
    release: Some(Release {
        url: "https://github.com/argoproj/argo-cd/releases/download/v{version}/argocd-{os}-{arch}",
        checksums: "https://github.com/argoproj/argo-cd/releases/download/v{version}/cli_checksums.txt",
        member: None,
    }),
};

/// Redis's makers publish only source code.
pub const REDIS: Tool = Tool {
    name: "redis-server",
    version: Version::Fixed("8.8.0"),
    package: "redis-server",
    path: "bin/redis-server",
    release: None,
};

/// Its makers publish only source code.
pub const SOCAT: Tool = Tool {
    name: "socat",
    version: Version::Fixed("1.8.1.3"),
    package: "socat",
    path: "bin/socat",
    release: None,
};

/// It runs Strimzi's generator of CRDs, which needs release 21 or later.
pub const JAVA: Tool = Tool {
    name: "java",
    version: Version::Fixed("21.0.10"),
    package: "openjdk",
    path: "bin/java",
    release: None,
};

pub const OPENTOFU: Tool = Tool {
    name: "tofu",
    version: Version::Fixed("1.11.5"),
    package: "opentofu",
    path: "bin/tofu",
    release: Some(Release {
        url: "https://github.com/opentofu/opentofu/releases/download/v{version}/tofu_{version}_{os}_{arch}.tar.gz",
        checksums: "https://github.com/opentofu/opentofu/releases/download/v{version}/tofu_{version}_SHA256SUMS",
        member: Some("tofu"),
    }),
};

pub const KUBERNETES_PROVIDER: Tool = Tool {
    name: "terraform-provider-kubernetes",
    version: Version::Fixed("3.1.0"),
    package: "terraform-provider-kubernetes",
    path: "plugins/registry.terraform.io/hashicorp/kubernetes/{version}/{os}_{arch}/terraform-provider-kubernetes_v{version}",
    release: Some(Release {
        url: "https://releases.hashicorp.com/terraform-provider-kubernetes/{version}/terraform-provider-kubernetes_{version}_{os}_{arch}.zip",
        checksums: "https://releases.hashicorp.com/terraform-provider-kubernetes/{version}/terraform-provider-kubernetes_{version}_SHA256SUMS",
        member: Some("terraform-provider-kubernetes_v{version}_x5"),
    }),
};

pub const PROMETHEUS: Tool = Tool {
    name: "prometheus",
    version: Version::Fixed("2.34.0"),
    package: "prometheus",
    path: "bin/prometheus",
    release: Some(prometheus_release("prometheus-{version}.{os}-{arch}/prometheus")),
};

/// Its makers publish only source code and packages.
pub const NGINX: Tool = Tool {
    name: "nginx",
    version: Version::Fixed("1.31.1"),
    package: "nginx",
    path: "sbin/nginx",
    release: None,
};

/// conda-forge does not have it, so the monitoring tests provide it in a way of their own.
pub const PROMTOOL: Tool = Tool {
    name: "promtool",
    version: Version::Fixed("2.42.0"),
    package: "promtool",
    path: "usr/bin/promtool",
    release: Some(prometheus_release("prometheus-{version}.{os}-{arch}/promtool")),
};

const fn prometheus_release(member: &str) -> Release<'_> {
    Release {
        url: "https://github.com/prometheus/prometheus/releases/download/v{version}/prometheus-{version}.{os}-{arch}.tar.gz",
        checksums: "https://github.com/prometheus/prometheus/releases/download/v{version}/sha256sums.txt",
        member: Some(member),
    }
}

/// What `cargo test --workspace` and `cargo test-kubelet` use.
pub const ALL: [Tool; 15] = [
    ETCD,
    API_SERVER,
    CONTROLLER_MANAGER,
    KUBECTL,
    HELM_3,
    HELM_4,
    FLUX,
    ARGOCD,
    REDIS,
    SOCAT,
    JAVA,
    OPENTOFU,
    KUBERNETES_PROVIDER,
    PROMETHEUS,
    NGINX,
];
