"""Which files hold credentials, judged by name alone. Letter case is ignored, as it is by macOS and Windows."""

import re
from functools import cache
from pathlib import Path

# Whatever lies in one of these folders is secret.
_FOLDERS = """
    .ssh .gnupg .aws .azure .kube .aliyun .tccli .oci .password-store .secrets
    .config/gcloud .config/gh .config/op .local/share/keyrings library/keychains
"""
_FILES = """
    .env .env.* .env-* .env_* *.env .envrc .dev.vars
    id_rsa* id_dsa* id_ecdsa* id_ed25519* ssh_host_*_key *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx
    .netrc _netrc .npmrc .pypirc .pgpass .my.cnf .htpasswd .git-credentials .vault-token .s3cfg .boto .ossutilconfig
    .bash_history .zsh_history kubeconfig *.tfstate *.tfstate.backup *.tfvars
    credentials.json .credentials.json credentials.toml credentials.y*ml credentials.csv client_secret*.json
    service-account*.json service_account*.json secrets.json secrets.toml secrets.y*ml
    .docker/config.json .gem/credentials .cargo/credentials huggingface/token .m2/settings.xml etc/shadow
    proc/*/environ
"""
_PUBLIC = re.compile(r"[._-](?:example|sample|template|dist|pub)(?:\.|$)")


def _any_of(globs: str) -> str:
    return "|".join(re.escape(glob).replace(r"\*", "[^/]*") for glob in globs.split())


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    return re.compile(f"/(?:{_any_of(_FOLDERS)})(?:/|$)"), re.compile(f"/(?:{_any_of(_FILES)})$")


def is_secret_file(path: Path) -> bool:
    """True for a credential folder itself too, so that a search can skip it whole."""
    folders, files = _patterns()
    whole = "/" + path.as_posix().casefold()
    return bool(folders.search(whole) or (files.search(whole) and not _PUBLIC.search(path.name.casefold())))
