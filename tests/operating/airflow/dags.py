"""Runs inside Airflow's own environment. `__main__.py` starts it, and checks the runs that it leaves."""

import sys
from datetime import UTC, datetime

from airflow.sdk import DAG
from headrace_hook import HeadracePipelineRunStatusSensor, HeadraceRunPipelineOperator

CONNECTION = {"azure_data_factory_conn_id": "headrace"}

with DAG("headrace") as dag:
    polling = {"check_interval": 1, "timeout": 120, **CONNECTION}
    HeadraceRunPipelineOperator(task_id="good", pipeline_name="Good", parameters={"day": "{{ ds }}"}, **polling)
    HeadraceRunPipelineOperator(task_id="bad", pipeline_name="Bad", **polling)
    HeadraceRunPipelineOperator(task_id="viewer", pipeline_name="Good", azure_data_factory_conn_id="viewer")
    start = HeadraceRunPipelineOperator(task_id="start", pipeline_name="Good", wait_for_termination=False, **CONNECTION)
    started = "{{ ti.xcom_pull('start', key='run_id') }}"
    start >> HeadracePipelineRunStatusSensor(
        task_id="sense", run_id=started, poke_interval=1, timeout=120, **CONNECTION
    )

if __name__ == "__main__":
    run = dag.test(logical_date=datetime(2024, 1, 31, tzinfo=UTC))
    states = {task.task_id: str(task.state) for task in run.get_task_instances()}

    killed = HeadraceRunPipelineOperator(task_id="killed", pipeline_name="Long", **polling)
    killed.run_id = killed.hook.run_pipeline("Long", "any", "any").run_id
    killed.on_kill()

    wanted = {"good": "success", "bad": "failed", "viewer": "failed", "start": "success", "sense": "success"}
    sys.exit(None if states == wanted else f"The tasks ended as {states}, and not as {wanted}.")
