"""The tasks of test_celery.py, which its worker imports."""

import os
import signal
import smtplib
import time

import lasthop
from celery import Celery, group
from celery.exceptions import Reject
from lasthop.integrations import celery
from lasthop.integrations import smtplib as mail_integration

celery.instrument()
mail_integration.instrument()
app = Celery("tasks", broker=os.environ.get("BROKER_URL"))


@app.task
def answer(*_):
    lasthop.current().send("slack", "C1").delivered()


@app.task
def mail(_, port):
    with smtplib.SMTP("127.0.0.1", port, "worker.example.com") as smtp:
        smtp.sendmail("reports@example.com", "ann@example.com", "Subject: Done")


@app.task
def quiet(*_):
    pass


@app.task(bind=True, autoretry_for=[OSError], max_retries=2, default_retry_delay=0)
def flaky(task, failures):
    if task.request.retries < failures:
        raise OSError
    answer()


@app.task(bind=True)
def retry_in_a_block(task):
    if not task.request.retries:
        with lasthop.progress():
            raise task.retry(countdown=0)
    answer()


@app.task
def crash(*_):
    raise KeyError


@app.task
def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


@app.task(bind=True, acks_late=True, reject_on_worker_lost=True)
def die_once(task):
    (answer if task.request.delivery_info["redelivered"] else die)()


@app.task(bind=True, acks_late=True)
def reject(task, requeue):
    if not task.request.delivery_info["redelivered"]:
        raise Reject(requeue=requeue)
    answer()


@app.task
def hang():
    time.sleep(600)


@app.task(bind=True)
def replace(task):
    return task.replace(answer.s())


@app.task(bind=True)
def fan_out(task):
    return task.replace(group(quiet.s(), quiet.s()))


@app.task
def spawn(task_id):
    quiet.apply_async(task_id=task_id)
    answer()
