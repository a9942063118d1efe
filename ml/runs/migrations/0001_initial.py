import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('annotation', '0001_initial'),
        ('jobs', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='ModelVersion',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=100, unique=True)),
                ('stage', models.CharField(max_length=20)),
                ('folder', models.CharField(blank=True, help_text='In storage.', max_length=200)),
                ('files', models.JSONField(default=dict, help_text='The size of each, by path in the folder.')),
                ('manifest', models.JSONField(default=dict)),
                ('card', models.TextField(blank=True)),
                ('job', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='jobs.job')),
                ('project', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='model_versions', to='annotation.project')),
            ],
        ),
        migrations.CreateModel(
            name='Run',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('purpose', models.CharField(choices=[('train', 'Train'), ('generate', 'Generate'), ('evaluate', 'Evaluate'), ('ask', 'Ask'), ('assist', 'Assist')], max_length=10)),
                ('folder', models.CharField(help_text='In storage: all that it read and wrote.', max_length=200)),
                ('request', models.JSONField(help_text='A Spec, with paths in storage and models by name.')),
                ('split', models.CharField(blank=True, help_text='What it predicts on, if one.', max_length=10)),
                ('questions', models.PositiveIntegerField(help_text='How many its snapshot holds.')),
                ('notes', models.JSONField(default=list, help_text='What the snapshot left out.')),
                ('opens', models.JSONField(help_text='A queue to open when done: {"kind", "systems"}.', null=True)),
                ('checkpoint', models.JSONField(help_text='The last whole one: {"folder", "files", "step"}.', null=True)),
                ('reply', models.JSONField(default=dict, help_text="The stage's Outcome.")),
                ('predictions', models.CharField(blank=True, help_text='In storage.', max_length=200)),
                ('stored', models.JSONField(default=dict, help_text='What it added to the project.')),
                ('job', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='run', to='jobs.job')),
                ('model', models.ForeignKey(help_text='Made or used.', null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='runs', to='runs.modelversion')),
                ('project', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='runs', to='annotation.project')),
                ('queue', models.ForeignKey(help_text='Helped.', null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='annotation.queue')),
            ],
        ),
    ]
