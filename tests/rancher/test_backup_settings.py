"""What can be said of backups and certificates with no cluster."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest
import trustme
from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.catalog import artifacts
from metalfleet.catalog.artifacts import Rendering
from metalfleet.components.rancher.backup_args import BackupFile, backup_name
from metalfleet.kube.objects import encode, merge
from metalfleet.review.offline import compared, declare
from metalfleet.stacks import air_gap, certificates, stack_file
from metalfleet.stacks.environment import InvalidEnvironmentError
from support.ocm_fleet import kubeconfig
from support.rancher import BACKUP, SERVER, backup_file
from support.reviews import assert_found
from support.settings import ROOT, environment, mistakes


def config(backup=(), **server):
    backup = {} if backup is None else {"backup": merge(BACKUP, dict(backup))}
    return {"rancher": {"server": {**SERVER, **backup, **server}}}


def review(before, after):
    return compared(declare(environment(before)), declare(environment(after)), "test")


@pytest.mark.parametrize(
    ("backup", "said"),
    [
        ({"schedule": "daily"}, "schedule: 'daily' is not a schedule"),
        ({"schedule": "0 24 * * *"}, "'24' is no hour"),
        ({"schedule": "0 0 * * 7"}, "'7' is no weekday"),
        ({"schedule": "5-1 0 * * *"}, "'5-1' is no minute"),
        ({"schedule": "*/0 0 * * *"}, "'*/0' is no minute"),
        ({"encryptionKey": SecretStr("short")}, "encryptionKey: is too short"),
        ({"s3": {"endpoint": "http://minio:9000"}}, "speaks only HTTPS"),
        ({"s3": {"endpoint": "https://me:hunter2@minio"}}, "holds a login"),
        ({"s3": {"secretKey": None}}, "secretKey: is required with `accessKey`"),
        ({"version": "109.0.5+up10.0.5"}, "does not fit Rancher 2.15.0; use 110.x"),
        ({"values": {"s3": {"enabled": True}}}, "use `backup.s3`"),
        ({"restore": {"file": f"prod/{backup_file()}"}}, "is not the name of a backup"),
        ({"restore": {"file": backup_file(time="2026-13-01T02-00-00Z")}}, "restore.file: "),
        ({"restore": {"file": backup_file("2.14.4")}}, "is a backup of Rancher 2.14.4, not 2.15.0"),
    ],
)
def test_mistakes(backup, said):
    [found] = mistakes(config(backup))
    assert found.startswith("rancher.server.backup.")
    assert said in found
    assert "hunter2" not in found


@pytest.mark.parametrize(
    "schedule", ["*/15 0-6,22 1 jan-MAR mon-fri", "00 02 ? * *", "@every 1h30m", "@daily"]
)
def test_schedules_that_cron_takes(schedule):
    assert mistakes(config({"schedule": schedule})) == []


def test_a_files_name_gives_back_its_version_and_time():
    dice = random.Random(21)
    for _ in range(200):
        version = f"2.{dice.randint(12, 30)}.{dice.randint(0, 20)}{dice.choice(['', '-rc3'])}"
        zone = timezone(timedelta(minutes=dice.choice([0, 60, -210, 345])))
        taken = datetime.fromtimestamp(dice.randint(1_600_000_000, 2_000_000_000), zone)
        stamp = taken.isoformat().replace("+00:00", "Z").replace(":", "-")
        name = backup_name(version, before_upgrade=dice.random() < 0.5).removeprefix("metalfleet-")
        assert BackupFile.named(backup_file(name, stamp))[:2] == (taken, version)
    assert BackupFile.named(backup_file().replace("metalfleet-2.15.0", "nightly")).rancher is None


OLD, NEW = {"version": "2.14.4"}, {"version": "2.15.0"}


@pytest.mark.parametrize(
    ("before", "after", "level", "phrase"),
    [
        (config(None, **OLD), config(None, **NEW), Level.IRREVERSIBLE, "there is no way back"),
        (config(None, **OLD), config(**NEW), Level.REFUSED, "nothing can back up 2.14.4 yet"),
        (config(**OLD), config(**NEW), Level.NOTICE, "is backed up before the upgrade"),
        (
            config(),
            config({"restore": {"file": backup_file()}}),
            Level.DESTRUCTIVE,
            "backup of 2026-08-01 02:00",
        ),
        (config(), config({"restore": {"file": backup_file()}}), Level.DESTRUCTIVE, "the restore: deletes"),
    ],
)
def test_reviews(before, after, level, phrase):
    assert_found(review(before, after), level, phrase)


def test_an_upgrade_with_backups_does_not_say_that_there_is_no_way_back():
    assert not [
        each for each in review(config(**OLD), config(**NEW)).consequences if "no way back" in each.effect
    ]


def test_a_new_default_chart_upgrades_nothing(monkeypatch):
    before = declare(environment(config()))
    monkeypatch.setitem(artifacts.versions.RANCHER_BACKUP, "2.15", "110.0.9+up11.0.9")
    assert_found(
        compared(before, declare(environment(config())), "test"), Level.REFUSED, "the default is now"
    )


def test_the_bundle_has_both_charts_for_that_rancher_and_the_store_must_be_inside():
    needs = air_gap.needs(environment(config(**OLD))).needs
    operator, crds = (
        each.at("109.0.5+up10.0.5") for each in (artifacts.RANCHER_BACKUP, artifacts.RANCHER_BACKUP_CRD)
    )
    assert {operator, crds, Rendering(operator, "{}")} <= {*needs}
    gap = {"airGapped": True, "bundle": "bundle", "registry": {"host": "registry.internal"}}
    with pytest.raises(InvalidEnvironmentError, match=r"s3\.example\.com is outside the air gap"):
        air_gap.check(environment(config() | gap))
    air_gap.check(environment(config({"s3": {"endpoint": "https://minio.internal:9000/"}}) | gap))


def pem(days, name="proxy.example.com"):
    issued = trustme.CA().issue_cert(
        name, common_name=name, not_after=datetime.now(UTC) + timedelta(days=days)
    )
    return issued.cert_chain_pems[0].bytes().decode()


def test_check_and_reviews_name_each_certificate_that_ends_within_30_days():
    admin = kubeconfig("mgmt", {"client-certificate-data": encode(pem(3, "admin"))})
    edited = config({"s3": {"ca": pem(29)}}, additionalCa=pem(31))
    found = certificates.ending_soon(
        environment(edited | {"clusters": {"mgmt": {"kubeconfig": SecretStr(admin)}}})
    )
    assert [each.where for each in found] == ["rancher.server.backup.s3.ca", "clusters.mgmt"]
    day = f"{datetime.now(UTC) + timedelta(days=29):%Y-%m-%d}"
    assert_found(review(edited, edited), Level.NOTICE, f"ends on {day}", "rancher.server.backup.s3.ca")


def test_a_certificate_that_ends_is_no_change():
    same = config(additionalCa=pem(3))
    found = review(same, same)
    assert (found.worst, found.changed, found.fingerprint) == (Level.NOTICE, False, "none")


def test_a_self_managed_rancher_restores_no_file_that_may_hold_machines():
    given = stack_file.read(ROOT / "examples/self-managed-docker.yaml")["config"]
    restore = {"file": backup_file("2.15.0").replace("metalfleet-2.15.0", "nightly")}
    edit = {"rancher": {"backup": BACKUP | {"restore": restore}}}
    with pytest.raises(InvalidEnvironmentError, match="may bring back the Machines"):
        environment({"selfManagedRancher": merge(given["metalfleet:selfManagedRancher"], edit)})


def test_a_self_managed_rancher_takes_backups_too():
    given = stack_file.read(ROOT / "examples/self-managed-docker.yaml")["config"][
        "metalfleet:selfManagedRancher"
    ]
    side = declare(environment({"selfManagedRancher": merge(given, {"rancher": {"backup": BACKUP}})}))
    resources = {each.name: each for each in side.resources.values()}
    assert resources["self-managed-backup-restore"].urn in resources["self-managed-secrets"].dependencies
    assert resources["self-managed-ready"].urn in resources["self-managed-backup-schedule"].dependencies
