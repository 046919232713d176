import pytest

from strandwise.parallel import get_available_memory, get_usable_core_count, system_limits


@pytest.mark.parametrize(
    "contents",
    [
        {
            "self/cgroup": "0::/job/step",
            "job/cpu.max": "50000 100000",
            "job/step/memory.max": "max",
            "job/step/memory.current": "1",
            "job/memory.max": "5000",
            "job/memory.current": "3000",
            "job/memory.stat": "anon 2000\ninactive_file 1000",
        },
        {
            "self/cgroup": "0::/job",
            "job/cpu.max": "100000 100000",
            "job/memory.max": "9000",
            "job/memory.high": "5000",
            "job/memory.current": "4900",
            "job/memory.stat": "anon 2000\ninactive_file 900\nactive_file 2000",
        },
        {
            "self/cgroup": "4:memory:/job\n3:cpuacct,cpu:/job",
            "cpu,cpuacct/job/cpu.cfs_quota_us": "100000",
            "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            "memory/job/memory.limit_in_bytes": "4000",
            "memory/job/memory.usage_in_bytes": "3900",
            "memory/job/memory.stat": "total_inactive_file 900\ntotal_active_file 2000",
        },
        {
            "self/cgroup": "4:memory:/job\n3:cpu,cpuacct:/job",
            "cpu,cpuacct/cpu.cfs_quota_us": "100000",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
            "memory/job/memory.limit_in_bytes": "4000",
            "memory/job/memory.usage_in_bytes": "1000",
        },
    ],
)
def test_cgroup_limits_are_applied(tmp_path, monkeypatch, contents):
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(system_limits, "PROC_DIRECTORY", tmp_path)
    monkeypatch.setattr(system_limits, "CGROUP_DIRECTORY", tmp_path)
    assert (get_usable_core_count(), get_available_memory()) == (1, 3000)
