"""How many secrets masking catches in config files, and how often it masks ordinary source.

    python benchmarks/secrets_found.py [--show] [PACKAGE ...]

The files are model-written, and their values are made up from a seed. A secret counts as caught if no six characters
of it in a row are left. Every mask in a package's source counts as a false alarm, even that of a sample password.
"""

import argparse
import base64
import random
import string
import time
import uuid
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from pawl.policy.redaction.masking import mask_secrets, secrets_in

SEEDS = 20
ALPHANUMERIC = string.ascii_letters + string.digits
WORDS = ["harbor", "velvet", "monkey", "winter", "copper", "falcon", "meadow", "pickle", "rocket", "tundra"]

# «P» is a password, «S» one that may hold any sign, and «K» a key.
TUNED = {
    "Django key": "SECRET_KEY = 'django-insecure-«S»'",
    "Django database": "DATABASES = {'default': {'USER': 'app', 'PASSWORD': '«S»'}}",
    "Python constant": 'DB_PASSWORD = "«S»"',
    "Python default": 'password = os.getenv("DB_PASSWORD", "«P»")',
    "Python annotation": '    smtp_password: str = "«S»"',
    "Python call": 'connect(host="db", user="app", passwd="«S»")',
    "Flask": "app.config['SECRET_KEY'] = '«K»'",
    "WordPress": "define( 'DB_PASSWORD', '«S»' );",
    "WordPress salt": "define('NONCE_SALT', '«K»');",
    "PHP array": "    'password' => '«S»',",
    "Rails database": "production:\n  username: app\n  password: «P»\n  pool: 5",
    "Rails secrets": "secret_key_base: «K»",
    "compose map": "    environment:\n      POSTGRES_PASSWORD: «P»",
    "compose list": "    environment:\n      - MYSQL_ROOT_PASSWORD=«P»",
    "Kubernetes env": '        - name: DB_PASSWORD\n          value: "«P»"',
    "Kubernetes secret": "kind: Secret\ndata:\n  api-key: «K»",
    "Spring": "spring.datasource.password=«S»",
    "Spring default": "    password: ${DB_PASSWORD:«P»}",
    "JDBC": "url=jdbc:mysql://db/app?user=app&password=«P»&ssl=true",
    "ADO.NET": '{"Default": "Server=db;User Id=sa;Password=«P»;"}',
    "ODBC": "Driver={SQL Server};Uid=sa;Pwd=«P»;Encrypt=yes",
    "web.config": '<add key="SmtpPassword" value="«P»" />',
    "XML element": "<server><password>«P»</password></server>",
    "XML attribute": '<Resource username="app" password="«P»" />',
    "shell": "export DB_PASS=«P»",
    "shell key": "export STRIPE_KEY=«K»",
    "shell quoted": "export ADMIN_PASSWORD='«S»'",
    "shell prefix": "PGPASSWORD=«P» psql -h db",
    "Dockerfile": "ENV API_TOKEN «K»",
    "git remote": '[remote "origin"]\n  url = https://«K»@git.acme.test/repo',
    "database URL": "url: postgres://app:«P»@db/app",
    "Redis URL": 'BROKER = "redis://:«P»@cache:6379/0"',
    "redis.conf": "port 6379\nrequirepass «P»",
    "INI": "[database]\npassword = «P»",
    "TOML": '[smtp]\npass = "«S»"',
    "JSON": '{"clientId": "app", "clientSecret": "«K»"}',
    "escaped JSON": '{"body": "{\\"password\\": \\"«P»\\"}"}',
    "JavaScript": "const config = { apiKey: '«K»', retries: 3 };",
    "JavaScript default": "const secret = process.env.JWT_SECRET || '«P»';",
    "Java": 'dataSource.setPassword("«S»");',
    "Go": 'accessToken := "«K»"',
    "Terraform": '  master_password = "«S»"',
    "SQL": "CREATE USER app IDENTIFIED BY '«S»';",
    "PostgreSQL": "ALTER ROLE app WITH PASSWORD '«S»';",
    "mysql": "mysqldump -u root -p«P» app > app.sql",
    "option": "mongosh --username app --password «P» --quiet",
    "curl header": 'curl -H "Authorization: Bearer «K»" https://api.acme.test',
    "curl user": "curl -u admin:«P» https://api.acme.test",
    "Docker login": '{"auths": {"registry": {"auth": "«K»"}}}',
    "Chinese note": "数据库密码：«P»，请勿外传",
    "Ansible": "all:\n  vars:\n    ansible_become_pass: «P»",
    "Ansible inventory": "db1 ansible_user=deploy ansible_ssh_pass=«P» ansible_port=22",
    "Helm values": 'auth:\n  rootPassword: "«S»"\n  database: shop',
    "GitLab CI": "variables:\n  SONAR_TOKEN: «K»",
    "gitlab.rb": "gitlab_rails['smtp_password'] = \"«S»\"",
    "Gradle": "signingConfigs { release { storePassword '«P»' } }",
    "gradle.properties": "RELEASE_KEY_PASSWORD=«P»",
    "systemd": '[Service]\nEnvironment="RABBITMQ_DEFAULT_PASS=«P»"',
    "Grafana": "[security]\nadmin_password = «P»",
    "Prometheus": "    basic_auth:\n      username: scrape\n      password: '«S»'",
    "Alertmanager": "  - routing_key: «K»",
    "WireGuard": "[Interface]\nPrivateKey = «K»",
    "wpa_supplicant": 'network={\n  ssid="office"\n  psk="«P»"\n}',
    "msmtp": "account work\nuser ann\npassword «P»",
    "fstab": "//nas/share /mnt cifs username=ann,password=«P»,uid=1000 0 0",
    "LDAP": "binddn cn=reader,dc=acme\nbindpw «P»",
    "Tomcat users": '<user username="admin" password="«P»" roles="manager-gui"/>',
    "Hibernate": '<property name="hibernate.connection.password">«P»</property>',
    "Hadoop": "<name>fs.s3a.secret.key</name>\n<value>«K»</value>",
    "Android": '<string name="maps_api_key">«K»</string>',
    "plist": "<key>ClientSecret</key>\n<string>«K»</string>",
    "Kafka": 'sasl.jaas.config=PlainLoginModule required username="app" password="«P»";',
    "Laravel": "'password' => env('DB_PASSWORD', '«P»'),",
    "Joomla": "public $password = '«S»';",
    "phpMyAdmin": "$cfg['blowfish_secret'] = '«S»';",
    "PDO": "$db = new PDO('mysql:host=db', 'app', '«P»');",
    "Elixir": 'config :shop, Shop.Repo,\n  username: "app",\n  password: "«S»",',
    "Rust": 'const API_SECRET: &str = "«K»";',
    "C": '#define WIFI_PASSWORD "«P»"',
    "C#": 'private const string ApiKey = "«K»";',
    "Go DSN": 'sql.Open("mysql", "app:«P»@tcp(db:3306)/shop")',
    "PowerShell": '$env:AZURE_CLIENT_SECRET = "«K»"',
    "batch file": "set DB_PASSWORD=«P»",
    "Makefile": "DEPLOY_TOKEN ?= «K»",
    "MongoDB URL": "MONGO_URI=mongodb+srv://app:«P»@cluster0.acme.test/shop?retryWrites=true",
    "Azure storage": "DefaultEndpointsProtocol=https;AccountName=shop;AccountKey=«K»;EndpointSuffix=core.acme.test",
    "nginx": 'proxy_set_header X-Api-Key "«K»";',
    "docker run": "docker run -e MARIADB_PASSWORD=«P» -p 3306:3306 mariadb",
    "requests": 'requests.get(url, auth=("ann", "«P»"))',
    "access log": '"GET /v1/items?access_token=«K»&page=2 HTTP/1.1" 200',
    "Airflow": "[core]\nfernet_key = «K»",
    "Alembic": "sqlalchemy.url = mysql+pymysql://app:«P»@db/shop",
    "Gitea": "[database]\nPASSWD = `«P»`",
    "Logstash": 'output { elasticsearch { user => "elastic" password => "«S»" } }',
    "Filebeat": 'output.elasticsearch.password: "«S»"',
    "Fluentd": "<match app.**>\n  user fluent\n  password «P»\n</match>",
    "Telegraf": '[[outputs.influxdb_v2]]\n  token = "«K»"',
    "Zabbix": "DBUser=zabbix\nDBPassword=«P»",
    "Dovecot": "connect = host=db dbname=mail user=mail password=«P»",
    "Postfix": "[smtp.acme.test]:587 ann:«P»",
    "HAProxy": "  stats auth admin:«P»",
    "keepalived": "  authentication {\n    auth_type PASS\n    auth_pass «P»\n  }",
    "RabbitMQ": "default_user = app\ndefault_pass = «P»",
    "FreeRADIUS": "client switch {\n\tsecret = «P»\n}",
    "rclone": "[backup]\ntype = s3\nsecret_access_key = «K»",
    "Home Assistant": "mqtt:\n  broker: hub\n  password: «P» # the broker's",
    "CloudFormation": "      MasterUserPassword: '«S»'",
    "serverless": "  environment:\n    TWILIO_AUTH_TOKEN: «K»",
    "cloud-init": "users:\n  - name: ann\n    plain_text_passwd: «P»",
    "Nomad": 'env {\n  CONSUL_HTTP_TOKEN = "«K»"\n}',
    "Jenkinsfile": "environment { NEXUS_PASSWORD = '«S»' }",
    "Maven option": "mvn deploy -Dgpg.passphrase=«P» -DskipTests",
    "persistence.xml": '<property name="jakarta.persistence.jdbc.password" value="«P»"/>',
    "MediaWiki": '$wgDBpassword = "«P»";',
    "Magento": "'crypt' => ['key' => '«K»'],",
    "Perl": "my $db_pass = '«S»';",
    "Ruby": "config.mailer.smtp_settings = { :user_name => 'ann', :password => '«S»' }",
    "Kotlin": 'const val CLIENT_SECRET = "«K»"',
    "Swift": 'static let apiToken: String = "«K»"',
    "Lua": 'local conf = { redis_pwd = "«P»" }',
    "R": 'con <- dbConnect(Postgres(), user = "app", password = "«S»")',
    "Sequelize": "new Sequelize('shop', 'app', '«P»', { host: 'db' });",
    "Express": "app.use(session({ secret: '«S»', resave: false }));",
    "Postman": '{\n  "key": "adminPassword",\n  "value": "«P»"\n}',
    "sshpass": "sshpass -p '«P»' ssh deploy@web",
    "keytool": "keytool -list -keystore app.jks -storepass «P»",
    "kubectl": "kubectl create secret generic db --from-literal=password=«P»",
    "crontab": "0 3 * * * RESTIC_PASSWORD=«P» restic backup /srv",
    "Sentry": 'sentry_sdk.init(dsn="https://«K»@o1.ingest.acme.test/42")',
    "README": "Log in as admin.\n- Password: `«P»`",
}
# Written once the rules were settled. Tuning on these would spoil the figure: move them up, and write new ones.
HELD_OUT = {
    "Keycloak": "db-username=keycloak\ndb-password=«P»",
    "Nextcloud": "  'dbpassword' => '«S»',",
    "Moodle": "$CFG->dbpass    = '«S»';",
    "Symfony": "parameters:\n    mailer_password: «P»",
    "Odoo": "[options]\nadmin_passwd = «P»",
    "JupyterHub": 'c.GitHubOAuthenticator.client_secret = "«K»"',
    "dbt": "  outputs:\n    prod:\n      user: etl\n      pass: «P»",
    "Synapse": 'registration_shared_secret: "«S»"',
    "Mosquitto": "remote_username bridge\nremote_password «P»",
    "hostapd": "ssid=office\nwpa_passphrase=«P»",
    "OpenWrt": "config wifi-iface\n\toption ssid 'office'\n\toption key '«P»'",
    "SNMP": "rocommunity «P» 10.0.0.0/8",
    "PgBouncer": '"app" "«P»"',
    "Patroni": "  replication:\n    username: replicator\n    password: «P»",
    "ClickHouse": "<users><app>\n  <password>«P»</password>\n</app></users>",
    "Play": 'play.http.secret.key="«K»"',
    "sbt": 'credentials += Credentials("Nexus", "repo.acme.test", "ann", "«P»")',
    "Liquibase": "username: app\npassword: «P»",
    "NuGet": '<add key="ClearTextPassword" value="«P»" />',
    "Bicep": "  administratorLoginPassword: '«S»'",
    "Pulumi": "config:\n  shop:dbPassword: «P»",
    "Puppet": "class { 'mysql::server': root_password => '«S»' }",
    "Chef": "default['mysql']['server_root_password'] = '«S»'",
    "Vagrant": 'config.ssh.password = "«S»"',
    "Yarn": "npmRegistries:\n  //npm.acme.test:\n    npmAuthToken: «K»",
    "Composer": '{"http-basic": {"repo.acme.test": {"username": "ann", "password": "«S»"}}}',
    "MCP server": '"env": { "NOTION_TOKEN": "«K»" }',
    "SFTP plug-in": '{\n  "host": "web",\n  "password": "«S»",\n  "port": 22\n}',
    "Cypress": "env: { adminPass: '«S»' },",
    "Dart": "const String supabaseServiceKey = '«K»';",
    "Arduino": 'const char* password = "«P»";',
    "boto3": 'boto3.client("s3", aws_secret_access_key="«K»")',
    "smtplib": 'server.login("ann@acme.test", "«P»")',
    "notebook": '    "os.environ[\\"WANDB_API_KEY\\"] = \\"«K»\\"\\n",',
    "fish": "set -gx VAULT_TOKEN «K»",
    "sqlplus": "sqlplus app/«P»@db:1521/shop",
    "wget": "wget --user=ann --password='«S»' https://files.acme.test/a.zip",
    "proxy": "export https_proxy=http://ann:«P»@proxy:3128",
    "docker inspect": '"Env": [\n  "REDIS_PASSWORD=«P»",\n  "TZ=UTC"\n]',
    "Python repr": "Settings(host='db', db_password='«S»', debug=False)",
}

TUNED_PACKAGES = ["pip", "openai", "pydantic", "cryptography", "langchain_core", "httpx", "huggingface_hub", "fsspec"]
HELD_OUT_PACKAGES = [
    "langgraph_sdk",
    "langchain",
    "requests",
    "urllib3",
    "websockets",
    "_pytest",
    "rich",
    "psutil",
    "hypothesis",
    "aiosmtpd",
]

ARRIVALS: dict[str, Callable[[int, str], str]] = {
    "file": lambda number, line: line,
    "search hits": lambda number, line: f"conf/secrets.cfg:{number}: {line}",
    "diff": lambda number, line: f"+{line}",
    "log": lambda number, line: f"web-1  | {line}",
}


def made_up(kind: str, rng: random.Random) -> str:
    def noise(alphabet: str, *lengths: int) -> str:
        return "".join(rng.choices(alphabet, k=rng.choice(lengths)))

    first, second, third = rng.sample(WORDS, 3)
    keys = [
        noise(ALPHANUMERIC, 24, 32, 40),
        noise("0123456789abcdef", 32, 40, 64),
        base64.urlsafe_b64encode(rng.randbytes(32)).decode(),
        str(uuid.UUID(bytes=rng.randbytes(16))),
    ]
    passwords = [
        noise(ALPHANUMERIC, 10, 12, 16, 20),
        f"{first.title()}{rng.randrange(1990, 2030)}!",
        f"{first}{rng.randrange(10, 100)}",
        f"{first}-{second}-{third}",
        first + second,
    ]
    signs = [noise(ALPHANUMERIC + "!@#$%^&*()-_=+", 12, 16, 24, 50) for _ in range(3)]
    return rng.choice({"K": keys, "P": passwords, "S": passwords + signs}[kind])


def misses(template: str, seeds: int = SEEDS) -> list[str]:
    """The masked texts that still show their secret, of one for each seed and way of arriving."""
    head, rest = template.split("«")
    missed = []
    for seed in range(seeds):
        value = made_up(rest[0], random.Random(f"{seed}{template}"))
        lines = (head + value + rest[2:]).split("\n")
        pieces = [value[at : at + 6] for at in range(len(value) - 5)]
        for arrive in ARRIVALS.values():
            shown = mask_secrets("".join(f"{arrive(number, line)}\n" for number, line in enumerate(lines, 1)))
            missed += [shown] * any(piece in shown for piece in pieces)
    return missed


def report_misses(title: str, templates: dict[str, str], show: bool) -> None:
    missed = {name: texts for name, template in templates.items() if (texts := misses(template))}
    total = len(templates) * SEEDS * len(ARRIVALS)
    caught = total - sum(map(len, missed.values()))
    print(f"{title}: {caught} of {total} caught ({caught / max(total, 1):.1%}), in {len(templates)} formats")
    for name, texts in missed.items() if show else ():
        print(f"  {name}: {len(texts)} missed, such as {texts[0]!r}")


def report_false_alarms(title: str, packages: list[str], show: bool) -> None:
    lines = alarms = size = 0
    seconds = 0.0
    for package in packages:
        spec = find_spec(package)
        if not (spec and spec.submodule_search_locations):
            raise SystemExit(f"{package} is not an installed package. Install it, or name others.")
        for path in sorted(Path(spec.submodule_search_locations[0]).rglob("*.py")):
            text = path.read_text("utf-8", "replace")
            started = time.process_time()
            found = {end: start for start, end, _ in secrets_in(text)}
            seconds += time.process_time() - started
            lines, alarms, size = lines + text.count("\n"), alarms + len(found), size + len(text)
            for end, start in found.items() if show else ():
                print(f"  {package} {path.name}: {text[max(start - 40, 0) : start]!r} {text[start:end][:60]!r}")
    print(
        f"{title}: {alarms} false alarms in {lines:,} lines ({alarms / max(lines, 1) * 10_000:.2f} in 10,000), "
        f"{size / 1e6 / max(seconds, 1e-9):.0f} MB/s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("packages", nargs="*", help="count false alarms in these installed packages only")
    parser.add_argument("--show", action="store_true", help="list what was missed or wrongly masked")
    options = parser.parse_args()
    if options.packages:
        report_false_alarms("Named packages", options.packages, options.show)
        return
    report_misses("Tuned formats", TUNED, options.show)
    report_misses("Held-out formats", HELD_OUT, options.show)
    report_false_alarms("Tuned packages", TUNED_PACKAGES, options.show)
    report_false_alarms("Held-out packages", HELD_OUT_PACKAGES, options.show)


if __name__ == "__main__":
    main()
