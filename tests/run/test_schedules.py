from tests.support.schedules import check_schedule


def test_every_schedule_tells_the_serial_story(tmp_path):
    overtaken = [check_schedule(seed, tmp_path) for seed in [144272580, *range(149)]]
    assert 15 < sum(overtaken) < 135, "both kinds of schedule must be tried"
